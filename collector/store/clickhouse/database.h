/*
 * The ClickHouse back end. ClickHouse has no transactions, so exactness rests on four rules.
 *
 * Every row has a key that its content decides, and a version that grows with what it covers.
 * Writing it twice changes nothing, and reads take the highest version without waiting for a merge.
 *
 * A batch enters the finest tier that is still kept, as a row of its own. Each coarser row is
 * summed afresh from the tier below, never incremented, so any collector may redo it at any time.
 *
 * Whoever changes a tier then leaves a mark on the bucket above. Until compaction has cleared it,
 * queries read that bucket from the tier below.
 *
 * Rows have checksums, and a catalog lists each block after it is written, so a reader can tell
 * when one has changed or is missing. Whoever removes blocks removes their entries first.
 */
#pragma once

#include "collector/store/clickhouse/dictionary.h"
#include "collector/store/clickhouse/horizons.h"
#include "collector/store/group_commit.h"

/*
 * A term that picks a collector's share of the sources, given the size and its place. The low bits
 * of a source pick its shard, so this takes the high ones.
 */
#define CH_SHARE "bitShiftRight(source, 32) %% %u = %u"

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
	int n_putting; /* threads; atomic */
	bool has_receipt_ranges;

	/* Of the thread that commits batches: */
	ChDictionaryWriter *names;
	int64_t paced_until_ns;

	/* Of the thread that maintains: */
	struct ch_compactors compactors;
	ChDictionaryWriter *restored_names; /* during a repair that needs one */
	struct {
		int losses; /* any thread may read this */
		unsigned outages;
		int64_t tried_ns; /* monotonic */
		bool succeeded;
	} marks; /* as they were when marks were last restored */
	unsigned step_buckets;
	int64_t caught_up_ns[TIERS]; /* monotonic: when a step last took all the tier's due marks */
	int64_t swept_unix_ns;
	struct horizons clear; /* what the last sweep found nothing to be waiting for */
} ClickHouse;
