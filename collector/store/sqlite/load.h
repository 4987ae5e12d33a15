/* Loads a new SQLite store. Its `self` is what sqlite_load_open() returns. */
#pragma once

#include "collector/store/load.h"

extern const struct loader sqlite_loader;

typedef struct SqliteLoad SqliteLoad;

/* Opens or creates the store in the options' data folder. The options must outlive it. */
SqliteLoad *sqlite_load_open(const struct store_options *options, GError **error);
/* Puts all that was committed into the one file, with no log beside it that it would need. */
bool sqlite_load_flush(SqliteLoad *load, GError **error);
/* Drops what was not committed. */
void sqlite_load_close(SqliteLoad *load);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SqliteLoad, sqlite_load_close)
