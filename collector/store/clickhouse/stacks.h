/* Answers queries about stacks, with ClickHouse doing the filtering and the summing. */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_stacks(void *self, const struct store_query *query, const char *const *by, TallyTree *tree,
	       store_group_fn each, void *context, GError **error);
