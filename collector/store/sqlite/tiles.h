/*
 * A tile is the facts, the label sets' facts and the cells of one source in one bucket of one tier,
 * numbered by one dictionary. It never changes, and a bucket may have several, which add.
 *
 * A tile is loose until it has been folded, that is, summed into a tile of the next tier in one
 * transaction. So at every moment and for every tier, all data is in exactly one of: a tile of
 * that tier, or a loose tile of a finer one. That is what queries read, which makes fresh and late
 * batches count at once, and makes compaction something that no answer depends on.
 */
#pragma once

#include "collector/store/series_facts.h"
#include "collector/store/sqlite/cells.h"
#include "collector/store/sqlite/link.h"
#include "collector/store/tiers.h"

struct tile_key {
	uint64_t source;
	unsigned tier;
	int64_t start_ns;
};

/* A new tile is loose, but for one of the top tier, which has nowhere to go. */
static inline bool tiles_start_folded(unsigned tier)
{
	return tier == TOP_TIER;
}

/* Also books the folds that will carry it up, for no sooner than a while after `received_ns`. */
void tiles_insert(Link *link, struct tile_key key, int64_t dictionary, const GString *facts,
		  const GString *series_facts, const Cells *cells, int64_t received_ns);

/* Adds the rows of a tile's label sets that are about `event`, or all if that is NULL. */
void tiles_read_series_facts(Link *link, int64_t id, const char *event, SeriesFacts *table);

/* Selects the first `n_blobs` blobs of a tile's cells into `blobs`, which last as the rows do. */
Rows *tiles_select_cells(Link *link, int64_t id, unsigned n_blobs, struct cursor *blobs);
