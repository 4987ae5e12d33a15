/*
 * Goes through a selection bucket by bucket: its tables of costs where they are right, and else its
 * stacks.
 */
#pragma once

#include "collector/store/rollup/cache.h"
#include "collector/store/rollup/manifest.h"
#include "tally/audit/selection.h"
#include "tally/base/cursor.h"

struct cost_scan {
	/* Whether the sum of these sources, as struct manifest_member, is of use. */
	bool (*suits)(void *context, const GArray *members);
	/* `table` is for cost_table_read(). `source` is one of those that it sums. */
	bool (*take_table)(void *context, int64_t start_ns, const struct rollup_source *source,
			   struct cursor table, GError **error);
	/* A part of the selection that no table covers, with about that many samples. */
	bool (*take_stacks)(void *context, const struct store_query *part, uint64_t samples,
			    GError **error);
	void *context;
};

/*
 * `sources` are the struct rollup_source to read. If their facts are set, `summed` is the range
 * that those are of, which holds the query's; else it is NULL. No table is of a bucket that is
 * longer than the query's step. Rollups that are stale are scheduled.
 */
bool cost_scan_run(const struct cost_scan *scan, const RollupCache *cache,
		   const struct store_query *query, const GArray *sources,
		   const struct tally_range *summed, GError **error);
