/* Moves the shared horizons, and gives back the space of what has long been behind them. */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_expire(ClickHouse *self, const struct store_clock *clock, GError **error);
/* The back end's rewind(). */
bool ch_rewind(void *backend, const struct horizons *horizons, int64_t now_ns, GError **error);
