/* Stores batches, each exactly once, in groups. */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_put(void *self, struct store_item *const *items, size_t n_items, GError **error);
/* What the group_commit of puts calls. */
bool ch_put_commit(void *self, void *const *requests, size_t n_requests, GError **error);
