/* What the steps of a diff's test share. */
#pragma once

#include "tally/stats/diff.h"

/* With fewer on both sides together no change could pass, and each test weakens the others. */
#define MIN_SAMPLES 10
/* Fewer hosts or buckets than this say too little about how much they vary. */
#define MIN_CLUSTERS 4
/* With fewer runs on a side, runs are taken to differ by at least ASSUMED_RUN_SPREAD. */
#define MIN_RUNS 3
#define ASSUMED_RUN_SPREAD 0.10

struct test {
	TallyDiff *diff; /* the index of a change is still its slot */
	const TallyProfile *profile;
	const struct tally_diff_input *input;
	double totals[2], effective_samples[2];
	double undrawn[2]; /* the part of what is missing that is not in the total */
};

/* One number for each cluster of each side, by host or run and then by time. */
struct split {
	double of[2][2][TALLY_MAX_CLUSTERS];
};

/* noise.c */

/* Sets which variation the clusters let the test measure. */
void noise_summarize(const struct test *test);
bool noise_is_measured(const struct tally_diff_summary *summary);
struct split split_of_function(const struct test *test, size_t slot, enum tally_measure measure);
struct split split_of_totals(const struct test *test);
struct split split_of_exposures(const struct test *test);
/* The variance of the difference between the sides in `parts` over `wholes`, which is near `level`.
 */
struct tally_variance noise_variance(const struct test *test, const struct split *parts,
				     const struct split *wholes, double level);
/* The p-value of a change, once `bias` has taken it as near to 0 as it can. */
double noise_test(struct tally_variance variance, double change, const double bias[2]);

/* Each tests the changes that have a slot, and corrects for how many those are. */
void shares_test(const struct test *test);
/* The stacks of the nodes that are set in `aside`, which may be NULL, are left out of the common
 * ratio. */
void costs_test(const struct test *test, const bool *aside);
/* The most telling first. Changes that tie keep their order. */
void shares_sort(GArray *changes);

/* After costs_test(), these give the changes their roles. */
void moves_find(const struct test *test);
void causes_find(const struct test *test);
/* For each node, whether its stack holds one of the strongest causes. NULL if there are none. */
bool *causes_mark_stacks(const struct test *test);
void causes_sort(GArray *changes);

/* A name that the profile gained after the diff began has none. */
static inline uint32_t slot_of(const TallyDiff *diff, uint32_t name)
{
	return name < diff->n_names ? diff->slot_of_name[name] : TALLY_NO_SLOT;
}

/* A leaf's total is its self, so one test serves both. */
static inline bool change_is_leaf(const struct tally_change *change)
{
	const u128 *self = change->of[MEASURE_SELF].values,
		   *total = change->of[MEASURE_TOTAL].values;

	return self[0] == total[0] && self[1] == total[1];
}

static inline bool change_is_testable(const struct tally_change *change, enum tally_measure measure)
{
	const u128 *samples = change->of[measure].samples;

	return samples[0] + samples[1] >= MIN_SAMPLES &&
	       !tally_name_is_loss(&(struct tally_name){ change->name, change->kind }) &&
	       (measure == MEASURE_SELF || !change_is_leaf(change));
}

/* The costs of the stack that ends at `node`, with the base's scaled by the common ratio. */
void costs_of_stack(const struct test *test, uint32_t node, double costs[2]);
