/*
 * The ClickHouse back end. ClickHouse has no transactions, so exactness rests on three rules.
 *
 * Every row has a key that its content decides, and a version that grows with what it covers.
 * Writing it twice changes nothing, and reads take the highest version without waiting for a merge.
 *
 * A batch enters the finest tier that is still kept, as a row of its own. Each coarser row is
 * summed afresh from the tier below, never incremented, so any collector may redo it at any time.
 *
 * Whoever changes a tier then leaves a mark on the bucket above. Until compaction has cleared it,
 * queries read that bucket from the tier below.
 */
#pragma once

#include "collector/store/clickhouse/dictionary.h"
#include "collector/store/clickhouse/horizons.h"
#include "collector/store/group_commit.h"

struct ch_compactors {
	char *name;
	unsigned place, size;
	int64_t signed_ns; /* monotonic */
};

typedef struct {
	const struct store_options *options;
	ChClient *client;
	ChSchema schema;
	ChHorizons *horizons;
	GroupCommit *puts, *document_puts;
	bool has_receipt_ranges;

	/* Of the thread that commits batches: */
	ChWords *words;
	int64_t paced_until_ns;

	/* Of the thread that maintains: */
	struct ch_compactors compactors;
	unsigned step_buckets;
	int64_t swept_unix_ns;
	struct horizons clear; /* what the last sweep found nothing to be waiting for */
} ClickHouse;
