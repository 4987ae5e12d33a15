/* Makes summaries from the stacks themselves, which are the one truth. */
#pragma once

#include "collector/store/rollup/summary.h"

/* Adds every stack of the query to the set, with the names that the symbols now give. */
bool stacks_summarize(Store *store, Symbols *symbols, const struct store_query *query,
		      SummarySet *into, GError **error);
