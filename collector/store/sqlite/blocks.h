/*
 * A block is the facts, the label sets' facts and the cells of one source in one bucket of one
 * tier, numbered by one dictionary. It never changes, and a bucket may have several, which add.
 *
 * A block is uncompacted until it has been compacted, that is, summed into a block of the next tier
 * in one transaction. So at every moment and for every tier, all data is in exactly one of: a block
 * of that tier, or an uncompacted block of a finer one. That is what queries read, which makes
 * fresh and late batches count at once, and makes compaction something that no answer depends on.
 */
#pragma once

#include "collector/store/series_facts.h"
#include "collector/store/sqlite/cells.h"
#include "collector/store/sqlite/connection.h"
#include "collector/store/tiers.h"

struct block_key {
	uint64_t source;
	unsigned tier;
	int64_t start_ns;
};

/* A new block is uncompacted, but for one of the top tier, which has nowhere to go. */
static inline bool blocks_start_compacted(unsigned tier)
{
	return tier == TOP_TIER;
}

/*
 * Also queues the compactions that will carry it up, for no sooner than a while after
 * `received_ns`.
 */
void blocks_insert(Connection *connection, struct block_key key, int64_t dictionary,
		   const GString *facts, const GString *series_facts, const Cells *cells,
		   int64_t received_ns);

/* Deletes a bucket's blocks, and has compaction make them again from the tier below. */
void blocks_reopen_bucket(Connection *connection, struct block_key key);

/* Adds the rows of a block's label sets that are about `event`, or all if that is NULL. */
void blocks_read_series_facts(Connection *connection, int64_t id, const char *event,
			      SeriesFacts *table);

/* Selects the first `n_blobs` blobs of a block's cells into `blobs`, which last as the rows do. */
Rows *blocks_select_cells(Connection *connection, int64_t id, unsigned n_blobs,
			  struct cursor *blobs);
