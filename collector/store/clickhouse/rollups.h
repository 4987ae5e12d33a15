/*
 * Keeps the bytes of rollups. All the slots of a bucket are written in one insert, to one shard and
 * with one version, so of two collectors that build it at once, one wins whole.
 */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_put_rollups(void *self, unsigned tier, int64_t start_ns, GBytes *const *slots,
		    size_t n_slots, GError **error);
bool ch_rollups(void *self, const struct store_query *query,
		const struct store_rollup_range *ranges, size_t n_ranges, store_rollup_fn each,
		void *context, GError **error);
