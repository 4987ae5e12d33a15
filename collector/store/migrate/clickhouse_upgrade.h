/*
 * Upgrades a ClickHouse database, in which each version of the schema has tables of its own.
 *
 * First it creates the new tables and records the new version, which stops collectors of the old
 * one. Then it copies. Last it deletes the old rows, and the record of the old version.
 */
#pragma once

#include "collector/store/store.h"

/* Does nothing to a database that is up to date. Any number of collectors may run it at once. */
bool clickhouse_upgrade(const struct store_options *options, GError **error);
