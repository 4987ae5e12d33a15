/*
 * Copies the SQLite store in the data folder into a new ClickHouse database, and logs its progress.
 * Each stretch of time goes at the finest tier that is kept of it, and compaction makes the rest.
 * After an interruption, the same call carries on. Nothing else may use either store meanwhile.
 */
#pragma once

#include "collector/store/store.h"

bool migration_run(const struct store_options *options, GError **error);
