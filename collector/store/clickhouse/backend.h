/* Connects for a migration. Unlike the back end's open(), it takes a database in any state. */
#pragma once

#include "collector/store/clickhouse/database.h"

ClickHouse *ch_connect(const struct store_options *options, GError **error);
/* The same, but it creates nothing. */
ClickHouse *ch_connect_existing(const struct store_options *options, GError **error);
void ch_disconnect(void *backend);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClickHouse, ch_disconnect)
