/* Opens the back end for a migration, which a collector would refuse to do halfway through one. */
#pragma once

#include "collector/store/clickhouse/database.h"

ClickHouse *ch_connect(const struct store_options *options, GError **error);
void ch_disconnect(void *backend);
