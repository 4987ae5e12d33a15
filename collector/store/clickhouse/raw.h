/* Raw batches, which answer queries about addresses and lines. */
#pragma once

#include "collector/store/clickhouse/database.h"

/* `source` is the id of the batch's. */
void ch_raw_write(const struct load_batch *batch, uint64_t source, GString *rows);

bool ch_batches(void *self, const struct store_query *query, store_batch_fn each, void *context,
		GError **error);
