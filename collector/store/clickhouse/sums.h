/* Answers queries about facts and stacks, with ClickHouse doing the filtering and the summing. */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_facts(void *self, const struct store_query *query, store_facts_fn each, void *context,
	      GError **error);
bool ch_series_facts(void *self, const struct store_query *query, store_series_facts_fn each,
		     void *context, GError **error);
bool ch_stacks(void *self, const struct store_query *query, const char *const *by, TallyTree *tree,
	       store_group_fn each, void *context, GError **error);
