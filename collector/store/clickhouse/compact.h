/* Brings marked buckets up to date. Any number of collectors may do so at once. */
#pragma once

#include "collector/store/clickhouse/database.h"

/* One bounded step. Sets `more` if it found work. */
bool ch_compact(ClickHouse *self, int64_t now_unix_ns, bool *more, GError **error);
