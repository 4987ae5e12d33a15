/*
 * Raw batches, which answer queries about addresses and lines, and from which damage is repaired.
 */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/clickhouse/inventory.h"

/* Appends its row, and its entry in the catalog. `source` is the id of the batch's. */
void ch_raw_write(const struct load_batch *batch, uint64_t source, GString *rows, GString *catalog);

/* Reads the start of a verified row, which says where the catalog has it. */
struct ch_place ch_raw_read_place(struct cursor *row);
/* Decodes the rest. */
TallyBatch *ch_raw_read_batch(struct cursor *row, GError **error);
/* A verified select of the batches that start in [from, to), up to where a further term goes. */
ChSelect *ch_raw_select(int64_t from_ns, int64_t to_ns);
/* Counts a batch as read, in an inventory that lists raw batches. */
void ch_raw_tick(ChInventory *inventory, const struct ch_place *place);
/* Notes each listed batch that was not read for repair. Returns how many. */
size_t ch_raw_note_missing(const ChInventory *inventory);

bool ch_batches(void *self, const struct store_query *query, store_batch_fn each, void *context,
		GError **error);
