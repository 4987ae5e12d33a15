/*
 * Averages levels, such as memory in use, whose values are snapshots and do not add up over time.
 *
 * Sources with the same host, capture and own labels are snapshots of one subject, so their values
 * are averaged. The averages of different subjects are then added. To do both in one sum, each
 * value is first divided by the number of snapshots that it is averaged with, in fixed point.
 *
 * Processes that push come and go, and several may have the same labels. So the average of a pushed
 * subject counts once for each of its processes, and only for the share of the time in which it
 * lived.
 */
#pragma once

#include "collector/store/store.h"
#include "tally/base/intern.h"

/* The bucket under which a whole range is counted. */
#define WHOLE_RANGE INT64_MIN

/* How many snapshots there are of each subject, for each event and bucket. */
typedef struct Snapshots {
	struct tally_intern subjects; /* by source */
	struct tally_intern counts;
} Snapshots;

Snapshots snapshots_new(void);
void snapshots_clear(Snapshots *snapshots);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Snapshots, snapshots_clear)

/* Counts those of the levels that the query selects, in each of its buckets and in WHOLE_RANGE. */
bool snapshots_read(Snapshots *snapshots, Store *store, const struct store_query *query,
		    GError **error);

/* What `value` adds to the average, in fixed point. 0 for a source that arrived after the count. */
u128 snapshots_divide(const Snapshots *snapshots, uint64_t source_id, const char *event,
		      int64_t bucket_ns, u128 value);
/* The whole number nearest to a sum of those. */
u128 level_round(u128 fixed_point);

/* Averages the weights of stacks. */
typedef struct StackAverage StackAverage;

/* The query must outlive the result. */
StackAverage *stack_average_new(Store *store, const struct store_query *query, GError **error);
void stack_average_free(StackAverage *average);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackAverage, stack_average_free)

/* Adds rows of one source. `group->values` has `n_values`. `tree` has their nodes, or is NULL. */
bool stack_average_add(StackAverage *average, uint64_t source_id, const struct store_group *group,
		       size_t n_values, const TallyTree *tree, GError **error);
/* Gives the averages to `each`, rounded so that those of a bucket add up to its rounded total. */
bool stack_average_finish(StackAverage *average, store_group_fn each, void *context,
			  GError **error);

/* Like store_stacks(), but averages the weights if the measure is a level. */
bool levels_read_stacks(Store *store, const struct store_query *query, struct store_measure measure,
			const char *const *by, TallyTree *tree, store_group_fn each, void *context,
			GError **error);
