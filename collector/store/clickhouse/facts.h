/* Answers queries about facts. ClickHouse finds the blocks, and they are added up here. */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_facts(void *self, const struct store_query *query, store_facts_fn each, void *context,
	      GError **error);
bool ch_series_facts(void *self, const struct store_query *query, store_series_facts_fn each,
		     void *context, GError **error);
