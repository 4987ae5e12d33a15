/*
 * Decides which functions' shares differ between a selection and its base by more than noise.
 * docs/api.md describes the method. Side 0 is the selection and side 1 is its base.
 *
 * The caller lists one change for each function, most samples first, and splits the weights of the
 * first tally_diff_count_testable() into clusters. tally_diff_test() does the rest.
 */
#pragma once

#include "tally/base/units.h"
#include "tally/stats/variance.h"

#define TALLY_DIFF_LEVEL 0.05
/* Further hosts share clusters, which bounds memory and costs almost no statistical power. */
#define TALLY_MAX_CLUSTERS 64

enum tally_measure { MEASURE_SELF, MEASURE_TOTAL, TALLY_MEASURES };

/* How a function's self or total cost differs between the sides. */
struct tally_share_change {
	u128 values[2];
	u128 samples; /* of both sides together */
	double shares[2];
	struct tally_variance variance;
	double bias[2]; /* how far below and above the measured change missing samples may put it */
	double p;	/* NaN if it was not tested */
};

struct tally_change {
	uint32_t id;	/* the caller's own */
	bool skip_test; /* its weight is in no cluster, as with lost samples */
	struct tally_share_change of[TALLY_MEASURES];
};

/* The samples of both sides, split by host or by time. */
typedef struct TallyClusters {
	/* The cost of change i is at [i * TALLY_MEASURES + measure]. NULL for an empty cluster. */
	double *costs[2][TALLY_MAX_CLUSTERS];
	double totals[2][TALLY_MAX_CLUSTERS];
	size_t counts[2]; /* of the hosts or buckets that have samples */
} TallyClusters;

void tally_clusters_clear(TallyClusters *clusters);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyClusters, tally_clusters_clear)

struct tally_diff_input {
	const TallyClusters *hosts, *times;
	u128 totals[2];
	double effective_samples[2];
	double missing[2];   /* what each side lacks, any of which may be any function's */
	double undrawn[2];   /* the part of that which is not in its total */
	double misplaced[2]; /* what it may have on the wrong function */
};

/* What the test as a whole was based on, and what it found. */
struct tally_diff_summary {
	bool has_samples[2];
	bool by_hosts, by_time; /* which variation was measured; with neither, nothing was tested */
	size_t n_hosts[2], n_buckets[2];
	size_t n_comparisons, n_significant;
	size_t n_undecided; /* functions that would be significant if no samples were missing */
};

/* `changes` is an array of struct tally_change, here and below. */
size_t tally_diff_count_testable(const GArray *changes);

/*
 * Fills in each change's shares, variance and p-value, and sorts the changes with the most telling
 * first. Changes that tie keep their order.
 */
struct tally_diff_summary tally_diff_test(GArray *changes, const struct tally_diff_input *input);

/* One sentence for the user. The caller frees it. */
char *tally_diff_summary_message(const struct tally_diff_summary *summary);

/* The 95% interval of the change in share. False if it was not tested. */
bool tally_share_change_interval(const struct tally_share_change *change, double interval[2]);

static inline double tally_share_change_size(const struct tally_share_change *change)
{
	return change->shares[0] - change->shares[1];
}

static inline bool tally_share_change_is_significant(const struct tally_share_change *change)
{
	return change->p < TALLY_DIFF_LEVEL;
}

static inline bool tally_change_is_significant(const struct tally_change *change)
{
	return tally_share_change_is_significant(&change->of[MEASURE_SELF]) ||
	       tally_share_change_is_significant(&change->of[MEASURE_TOTAL]);
}
