/* Decodes a block: one source's data in one bucket, as SQLite stores of formats 1 and 2 hold it. */
#pragma once

#include "collector/store/migrate/sqlite_format.h"

/* Appends struct store_facts, with no measure. Their events point into `packed`. */
bool sqlite_block_facts(struct cursor packed, GArray *facts, GError **error);

/* Appends struct load_sample, from the blobs `runs`, `rows` and `cpus`. */
bool sqlite_block_samples(struct cursor runs, struct cursor rows, struct cursor cpus,
			  const struct sqlite_dictionary *dictionary, GArray *samples,
			  GError **error);
