/*
 * Moves a store into this version's format, or from SQLite to ClickHouse. Either way a reader
 * describes the old store and load.h writes the new one. The old data is not touched until the new
 * is complete, and after an interruption the same call carries on.
 */
#pragma once

#include "collector/store/store.h"

/* Upgrades the store if it has an older format. Call it before store_open(). */
bool migrate_upgrade(const struct store_options *options, GError **error);

/* Copies the SQLite store in the data folder, of any format, into a new ClickHouse database. */
bool migrate_to_clickhouse(const struct store_options *options, GError **error);
