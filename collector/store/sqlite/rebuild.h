/*
 * Rebuilds each damaged block from the tier below it, or from its raw batch. What cannot be rebuilt
 * is dropped and recorded, as damage.h describes.
 */
#pragma once

#include "collector/store/sqlite/state.h"

struct rebuilt {
	unsigned n_rebuilt, n_lost;
};

/*
 * In a transaction on what salvage_rows() has copied, with its list of `incomplete` tables.
 * `trusts_raw` is as in verify.h.
 */
struct rebuilt rebuild_store(SqliteStore *store, Connection *connection,
			     const GPtrArray *incomplete, bool trusts_raw);
