/* Moves the shared horizons, and gives back the space of what has long been behind them. */
#pragma once

#include "collector/store/clickhouse/database.h"

bool ch_expire(ClickHouse *self, int64_t now_unix_ns, GError **error);
