/* Keeps the blobs of collector/store/rollup. */
#pragma once

#include "collector/store/store.h"

bool rollups_put(void *store, unsigned tier, int64_t start_ns, GBytes *const *slots, size_t n_slots,
		 GError **error);
bool rollups_list(void *store, const struct store_query *query,
		  const struct store_rollup_range *ranges, size_t n_ranges, store_rollup_fn each,
		  void *context, GError **error);
