/* The blocks that hold a query's data, each sample in exactly one of them. */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/clickhouse/inventory.h"
#include "collector/store/clickhouse/spans.h"

typedef struct {
	ChClient *client;
	const struct store_query *query;
	struct horizons horizons;
	struct cover cover;
	struct tally_intern stale; /* the buckets whose summed block is out of date, or damaged */
	GHashTable *spans;	   /* of all sources in the range; see ch_spans_new() */
	GPtrArray *selected;	   /* the ChSpans that the query selects, in order of id */
} ChScan;

ChScan *ch_scan_new(ClickHouse *self, const struct store_query *query, GError **error);
void ch_scan_free(ChScan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChScan, ch_scan_free)

/* Appends the condition that a row is of one of the scan's blocks, and of one of `sources`. */
void ch_scan_restrict(const ChScan *scan, const GPtrArray *sources, ChSelect *select);

/*
 * Reads and verifies the selected sources' rows of one kind, in rounds of a bounded size. Samples
 * stay on the server. In place of a damaged block it takes the finer blocks that it sums. Failing
 * that, it leaves the block out if the query allows.
 */
typedef bool (*ch_round_fn)(void *context, const ChInventory *inventory, GError **error);
bool ch_scan_read(ChScan *scan, enum ch_kind kind, ch_round_fn each, void *context, GError **error);
