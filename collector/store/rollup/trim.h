/* The ends of a range have no rollup, and a large fleet's take far longer to read than the rest. */
#pragma once

#include "collector/store/rollup/cache.h"

/* Narrows the query's range by each end that has no rollup and too many samples, if any. */
bool rollup_trim(const RollupCache *cache, struct store_query *query, GError **error);
