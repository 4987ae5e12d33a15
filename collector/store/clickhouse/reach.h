/* The rows of the tiers that hold a query's data, each sample in exactly one of them. */
#pragma once

#include "collector/store/clickhouse/database.h"

typedef struct {
	const struct store_query *query;
	GHashTable *sources; /* as ch_sources_select() gives them */
	struct tiling tiling;
	struct tally_intern stale; /* the buckets whose summed part is out of date */
} ChReach;

ChReach *ch_reach_new(ClickHouse *self, const struct store_query *query, GError **error);
void ch_reach_free(ChReach *reach);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChReach, ch_reach_free)

bool ch_reach_is_empty(const ChReach *reach);
/* Appends a PREWHERE clause for the rows of `kind`. */
void ch_reach_restrict(const ChReach *reach, unsigned kind, ChSelect *select);
