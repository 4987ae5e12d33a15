/* Sampled weight over time and by label, and one function's part of it. */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/buckets.h"
#include "collector/query/grouping.h"
#include "tally/profile/costs.h"
#include "tally/profile/frames.h"
#include "tally/profile/lens.h"

struct timeline_options {
	struct series_options series;
	enum tally_value value;
	const char *function; /* may be NULL */
	enum tally_frames frames;
	TallyLens *lens;      /* may be NULL */
	enum tally_sort sort; /* which of the function's costs orders the series */
	/*
	 * Any level's step widens to a round one that holds every source, as a pushed one's does.
	 */
	bool whole_levels;
};

struct timeline_point {
	u128 value;
	struct tally_cost function;
	/*
	 * Of `value` and of the function's total, per second. NaN where unknown, and for a level.
	 */
	double rate, function_rate;
};

struct timeline_series {
	GStrv labels; /* a value for each label of `by` */
	struct timeline_point total, *points;
	struct bucket_set reported; /* the other buckets are unknown, not zero */
};

typedef struct Timeline {
	Answer answer;
	struct timeline_options options;
	struct buckets buckets;
	size_t *n_hosts;      /* that reported in each bucket */
	u128 *covered_ns;     /* by them */
	double *rate_seconds; /* what each bucket's rates are over; NaN where they are unknown */
	u128 *losses[TALLY_LOSSES]; /* of theirs, whether or not any series holds them */
	u128 total, whole;
	GArray *series; /* struct timeline_series, the largest first */
} Timeline;

bool timeline_query(Timeline *result, Selection *selection, const struct timeline_options *options,
		    GError **error);
void timeline_clear(Timeline *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Timeline, timeline_clear)

/* An import does not say what it lost. */
static inline bool timeline_knows_losses(const Timeline *timeline, size_t bucket)
{
	return timeline->n_hosts[bucket] && !timeline->answer.selection->query.only_imports;
}
