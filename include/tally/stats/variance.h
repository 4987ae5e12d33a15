/*
 * The variance of a change in share between two sides, and the t-test that uses it.
 *
 * Samples from one host or one moment resemble each other, so they are not independent. They are
 * therefore put into clusters, such as hosts or time buckets, and the variance is estimated from
 * how much the clusters differ. Side 0 is the selection and side 1 is its base.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The weight of one function in each cluster of each side. */
struct tally_cluster_weights {
	const double *parts[2];
	const double *totals[2]; /* of all functions; 0 where a side lacks the cluster */
	size_t n;
};

/* All zeros is a variance that adds nothing. */
struct tally_variance {
	double value;
	double degrees_of_freedom;
};

/* How many clusters of equal weight these are worth, by Kish's formula. */
double tally_effective_clusters(const double *totals, size_t n);

/* For two sides that each have enough clusters. A cluster that is on both is its own control. */
struct tally_variance tally_variance_paired(const struct tally_cluster_weights *clusters);
/* For when only `larger_side` has enough. The other side is assumed to vary in the same way. */
struct tally_variance tally_variance_borrowed(const struct tally_cluster_weights *clusters,
					      int larger_side);
/* Of one side alone, for sides that share no cluster. All zeros if it has fewer than two. */
struct tally_variance tally_variance_of_side(const struct tally_cluster_weights *clusters,
					     int side);
struct tally_variance tally_variance_add(struct tally_variance a, struct tally_variance b);
/* Raises it to a floor that is known and not estimated. The more that counts, the surer the result
 * is. */
struct tally_variance tally_variance_at_least(struct tally_variance measured, double least);

/* The two-sided p-value of `change`, by Student's t. */
double tally_t_test(struct tally_variance variance, double change);
/* Half the width of the confidence interval: the change whose p-value is `level`. */
double tally_t_margin(struct tally_variance variance, double level);

/* Applies Holm's correction for multiple comparisons to the p-values, in place. */
void tally_holm_correct(double **p, size_t n);
