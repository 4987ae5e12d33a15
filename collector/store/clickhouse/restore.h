/* Writes again, from raw batches, what they once gave: a block, its names and its source's span. */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/clickhouse/inventory.h"

/* Sets `restored` if the raw batches were just those that the block was made of. */
bool ch_restore_block(ClickHouse *self, const struct ch_block *block, bool *restored,
		      GError **error);
/* Only the names and the span. Sets `restored` if any raw batch of the place was left. */
bool ch_restore_names(ClickHouse *self, const struct ch_place *place, bool *restored,
		      GError **error);
/* From the source's first and last raw batch. Sets `restored` if it has one. */
bool ch_restore_span(ClickHouse *self, uint64_t source, bool *restored, GError **error);
