/*
 * Decides which functions differ between a selection and its base by more than noise, for both
 * programs. docs/regressions.md describes the method. Side 0 is the selection and side 1 its base.
 *
 * The caller merges both sides into one profile and calls tally_diff_begin(). It then splits the
 * weights of the functions that have a slot into clusters, and calls tally_diff_test().
 */
#pragma once

#include "tally/profile/profile.h"
#include "tally/profile/walk.h"
#include "tally/stats/variance.h"

#define TALLY_DIFF_LEVEL 0.05
/* Further hosts share clusters, which bounds memory and costs almost no statistical power. */
#define TALLY_MAX_CLUSTERS 64

/* What a cost may be divided by, besides the count of an event. */
#define TALLY_PER_HOST_SECOND "host-second"
#define TALLY_PER_RUN "run"

enum tally_measure { MEASURE_SELF, MEASURE_TOTAL, TALLY_MEASURES };
/* BASIS_AUTO is only ever asked for. It is cost wherever both sides have a duration. */
enum tally_basis { BASIS_AUTO, BASIS_COST, BASIS_SHARE };

/* "cost" or "share". NULL is BASIS_AUTO. */
bool tally_basis_parse(const char *text, enum tally_basis *basis, GError **error);

/* How a function's self or total share differs between the sides. */
struct tally_share_change {
	u128 values[2], samples[2];
	double shares[2];
	struct tally_variance variance;
	double bias[2]; /* how far below and above the measured change missing samples may put it */
	double p;	/* NaN if it was not tested */
};

/* The same for its cost, or for that of the whole. */
struct tally_cost_change {
	double costs[2];
	double excess; /* over the base's cost, which for a function is first scaled by the common
			  ratio */
	struct tally_variance variance; /* this and the next two are about the excess */
	double bias[2];
	double p;
};

/* In the order in which changes are listed. */
enum tally_role {
	ROLE_CAUSE,	/* it explains a change */
	ROLE_MOVED,	/* it was renamed or inlined, or took over the cost of one that was */
	ROLE_INHERITED, /* it changed only because it calls a cause, or is called by one */
	ROLE_UNCHANGED,
};

struct tally_change {
	uint32_t id; /* its name in the profile */
	const char *name;
	enum tally_kind kind;
	struct tally_share_change of[TALLY_MEASURES];

	/* The rest is for BASIS_COST. */
	struct tally_cost_change cost[TALLY_MEASURES];
	enum tally_measure measure; /* the one that shows its change best */
	enum tally_role role;
	const char *related; /* the cause that it inherits from, or the other end of its move */
};

/* The samples of both sides, split by host, by run or by time. */
typedef struct TallyClusters {
	/* The cost of slot i is at [i * TALLY_MEASURES + measure]. NULL for an empty cluster. */
	double *costs[2][TALLY_MAX_CLUSTERS];
	double totals[2][TALLY_MAX_CLUSTERS];
	double exposures[2][TALLY_MAX_CLUSTERS]; /* host-seconds, runs or counted events */
	size_t counts[2]; /* of the hosts, runs or buckets that have samples */
} TallyClusters;

/* Adds the costs of `n_slots` functions to one cluster. */
void tally_clusters_add(TallyClusters *clusters, enum tally_side side, size_t cluster,
			const struct tally_cost *costs, size_t n_slots);
double tally_clusters_exposure(const TallyClusters *clusters, enum tally_side side);
void tally_clusters_clear(TallyClusters *clusters);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyClusters, tally_clusters_clear)

struct tally_diff_input {
	const TallyClusters *hosts, *times;
	bool by_runs;	     /* `hosts` holds repeats of one measurement, and `times` is not used */
	size_t n_hosts[2];   /* with `by_runs`, on how many hosts they were made */
	const char *per;     /* what the exposures count; NULL to compare shares */
	const char *unit;    /* of the values on both sides; may be NULL */
	double missing[2];   /* what each side lacks, any of which may be any function's */
	double misplaced[2]; /* what it may have on the wrong function */
};

/* Tells the test what one source measured of the event, and the profile may lack. */
void tally_diff_input_add_facts(struct tally_diff_input *input, enum tally_side side,
				const struct tally_facts *facts, enum tally_value value);

/* What the test as a whole was based on, and what it found. */
struct tally_diff_summary {
	bool has_samples[2];
	bool by_hosts, by_time,
		by_runs; /* which variation was measured; with none, nothing was tested */
	size_t n_hosts[2], n_buckets[2], n_runs[2];
	size_t n_comparisons, n_significant;
	size_t n_undecided; /* functions that would be significant if no samples were missing */
};

typedef struct TallyDiff {
	enum tally_value value;
	GArray *changes;	/* struct tally_change; after the test, the most telling first */
	uint32_t *slot_of_name; /* for each of the profile's first `n_names`, or TALLY_NO_SLOT */
	size_t n_names, n_slots;

	enum tally_basis basis;
	struct tally_diff_summary summary;
	/* These are for BASIS_COST. Times are in seconds, so a cost per host-second is in cores. */
	const char *per, *cost_unit;
	double exposures[2];
	struct tally_cost_change whole;
	double common_ratio; /* NaN unless both sides have samples */

	GStringChunk *text;
} TallyDiff;

void tally_diff_begin(TallyDiff *diff, const TallyProfile *profile, enum tally_value value);
/* Afterwards the diff no longer needs the profile. */
void tally_diff_test(TallyDiff *diff, const TallyProfile *profile,
		     const struct tally_diff_input *input);
void tally_diff_clear(TallyDiff *diff);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyDiff, tally_diff_clear)

/* What the base's values are multiplied by to compare them with the selection's. 0 for shares. */
double tally_diff_base_scale(const TallyDiff *diff);
bool tally_diff_is_significant(const TallyDiff *diff, const struct tally_change *change);

/* The 95% interval of the change in share. False if it was not tested. */
bool tally_share_change_interval(const struct tally_share_change *change, double interval[2]);
/* The same for the ratio of the costs. Also false if the base has no cost. */
bool tally_cost_change_interval(const struct tally_cost_change *change, double interval[2]);

static inline struct tally_change *tally_diff_change(const TallyDiff *diff, size_t index)
{
	return &g_array_index(diff->changes, struct tally_change, index);
}

static inline double tally_share_change_size(const struct tally_share_change *change)
{
	return change->shares[0] - change->shares[1];
}

static inline bool tally_is_significant(double p)
{
	return p < TALLY_DIFF_LEVEL;
}
