/* The rows of the tiers that hold a query's data, each sample in exactly one of them. */
#pragma once

#include "collector/store/clickhouse/database.h"

typedef struct {
	const struct store_query *query;
	GHashTable *sources; /* as ch_sources_select() gives them */
	struct cover cover;
	struct tally_intern stale; /* the buckets whose summed part is out of date */
} ChScan;

ChScan *ch_scan_new(ClickHouse *self, const struct store_query *query, GError **error);
void ch_scan_free(ChScan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChScan, ch_scan_free)

bool ch_scan_is_empty(const ChScan *scan);
/* Appends a PREWHERE clause for the rows of `kind`. */
void ch_scan_restrict(const ChScan *scan, unsigned kind, ChSelect *select);
