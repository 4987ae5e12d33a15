/* Which files' missing names cost a profile the most: the ones whose symbols to upload first. */
#pragma once

#include "collector/symbols/catalog.h"

json_t *missing_symbols(Store *store, Catalog *catalog, const struct store_query *query,
			size_t limit, GError **error);
