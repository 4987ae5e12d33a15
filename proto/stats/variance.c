#include "tally/stats/variance.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#define FRACTION_TERMS 200
#define BISECTIONS 60
#define MAX_DEGREES_OF_FREEDOM 100 /* that a known floor can give; more would change nothing */
#define MOST_DEVIATIONS 1e6	   /* that a margin can be, however few the degrees of freedom */

static double sum_of(const double *values, size_t n)
{
	double sum = 0;

	for (size_t i = 0; i < n; i++)
		sum += values[i];
	return sum;
}

double tally_effective_clusters(const double *totals, size_t n)
{
	double sum = sum_of(totals, n), squares = 0;

	for (size_t i = 0; i < n; i++)
		squares += totals[i] * totals[i];
	return squares > 0 ? sum * sum / squares : 0;
}

/*
 * The jackknife: how far the change moves when each cluster in turn is left out. A side whose sign
 * is 0 takes no part.
 */
static double jackknife(const struct tally_cluster_weights *clusters, const int signs[2])
{
	double parts[2], totals[2], squares = 0, present = 0;

	for (int side = 0; side < 2; side++) {
		parts[side] = sum_of(clusters->parts[side], clusters->n);
		totals[side] = sum_of(clusters->totals[side], clusters->n);
	}
	for (size_t i = 0; i < clusters->n; i++) {
		bool counts = false;
		double move = 0;

		for (int side = 0; side < 2; side++) {
			double total = clusters->totals[side][i];

			if (!signs[side] || total <= 0)
				continue;
			move += signs[side] *
				(clusters->parts[side][i] - parts[side] / totals[side] * total) /
				(totals[side] - total);
			counts = true;
		}
		squares += move * move;
		present += counts;
	}
	return squares * (present - 1) / present;
}

struct tally_variance tally_variance_paired(const struct tally_cluster_weights *clusters)
{
	double fewest = fmin(tally_effective_clusters(clusters->totals[0], clusters->n),
			     tally_effective_clusters(clusters->totals[1], clusters->n));

	return (struct tally_variance){ jackknife(clusters, (const int[]){ 1, -1 }), fewest - 1 };
}

struct tally_variance tally_variance_borrowed(const struct tally_cluster_weights *clusters,
					      int larger_side)
{
	double many = tally_effective_clusters(clusters->totals[larger_side], clusters->n);
	double few = tally_effective_clusters(clusters->totals[!larger_side], clusters->n);
	double own = jackknife(clusters, (const int[]){ larger_side == 0, larger_side == 1 });

	return (struct tally_variance){ own * (1 + many / fmax(few, 1)), many - 1 };
}

struct tally_variance tally_variance_of_side(const struct tally_cluster_weights *clusters, int side)
{
	size_t present = 0;

	for (size_t i = 0; i < clusters->n; i++)
		present += clusters->totals[side][i] > 0;
	if (present < 2)
		return (struct tally_variance){ 0 };
	return (struct tally_variance){
		jackknife(clusters, (const int[]){ side == 0, side == 1 }),
		fmax(tally_effective_clusters(clusters->totals[side], clusters->n) - 1, 1)
	};
}

/* Satterthwaite's approximation. */
struct tally_variance tally_variance_add(struct tally_variance a, struct tally_variance b)
{
	double variance = a.value + b.value, spread = 0;

	if (a.value > 0)
		spread += a.value * a.value / a.degrees_of_freedom;
	if (b.value > 0)
		spread += b.value * b.value / b.degrees_of_freedom;
	return (struct tally_variance){ variance,
					spread > 0 ? variance * variance / spread
						   : a.degrees_of_freedom + b.degrees_of_freedom };
}

struct tally_variance tally_variance_at_least(struct tally_variance measured, double least)
{
	if (measured.value >= least)
		return measured;

	double degrees = measured.degrees_of_freedom * pow(least / measured.value, 2);

	return (struct tally_variance){ least, fmax(fmin(degrees, MAX_DEGREES_OF_FREEDOM),
						    measured.degrees_of_freedom) };
}

/* The regularised incomplete beta function, from its continued fraction (DLMF 8.17.22). */
static double incomplete_beta(double x, double a, double b)
{
	double fraction = 1;
	int sign;

	if (x <= 0)
		return 0;
	if (x > (a + 1) / (a + b + 2))
		return 1 - incomplete_beta(1 - x, b, a);
	for (int m = FRACTION_TERMS / 2; m >= 0; m--) {
		double even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2));
		double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));

		fraction = 1 + odd / (1 + even / fraction);
	}
	return exp(a * log(x) + b * log1p(-x) + lgamma_r(a + b, &sign) - lgamma_r(a, &sign) -
		   lgamma_r(b, &sign)) /
	       (a * fraction);
}

/* Both tails of Student's t. */
double tally_t_test(struct tally_variance variance, double change)
{
	double t_squared = change * change / fmax(variance.value, DBL_MIN);

	return incomplete_beta(variance.degrees_of_freedom /
				       (variance.degrees_of_freedom + t_squared),
			       variance.degrees_of_freedom / 2, 0.5);
}

double tally_t_margin(struct tally_variance variance, double level)
{
	double low = 0, high = MOST_DEVIATIONS * sqrt(variance.value);

	for (int i = 0; i < BISECTIONS; i++) {
		double middle = (low + high) / 2;

		*(tally_t_test(variance, middle) > level ? &low : &high) = middle;
	}
	return high;
}

static int compare_p(const void *left, const void *right)
{
	double a = **(double *const *)left, b = **(double *const *)right;

	return (a > b) - (a < b);
}

void tally_holm_correct(double **p, size_t n)
{
	double highest = 0;

	if (n)
		qsort(p, n, sizeof(*p), compare_p);
	for (size_t i = 0; i < n; i++) {
		highest = fmax(highest, fmin(*p[i] * (double)(n - i), 1));
		*p[i] = highest;
	}
}
