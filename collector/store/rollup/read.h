/* Sums a selection from rollups where they are right, and from its stacks elsewhere. */
#pragma once

#include "collector/store/rollup/cache.h"
#include "collector/store/rollup/summary.h"

/* Add to it the facts of its primary readings over the query's whole range. */
struct rollup_source rollup_source_of(const struct store_query *query,
				      const struct store_source *source);
void rollup_source_add(struct rollup_source *source, const struct tally_facts *facts);

/*
 * `sources` are the struct rollup_source that the query selects, which is of one event that adds
 * up. Leaves `*sum` NULL if no rollup serves it, unless it is too large to read at once. Rollups
 * that are stale or missing are scheduled.
 */
bool rollup_read(RollupCache *cache, const struct store_query *query, const GArray *sources,
		 SummarySet **sum, GError **error);

/* The same for a build: from no tier above `top_tier`. */
bool rollup_read_group(const RollupCache *cache, const struct store_query *query, unsigned top_tier,
		       const GArray *sources, SummarySet *into, GError **error);
