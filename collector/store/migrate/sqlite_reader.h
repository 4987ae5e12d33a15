/*
 * Reads an SQLite store of format 1 or 2. They have the same tables, but encode some blobs apart.
 */
#pragma once

#include "collector/store/load.h"
#include "collector/store/sqlite/connection.h"

typedef struct SqliteReader SqliteReader;

/* The format of the store in this file; 0 if it is not one, or cannot be read. */
int sqlite_reader_version(const char *path);

SqliteReader *sqlite_reader_open(const char *path, GError **error);
void sqlite_reader_close(SqliteReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SqliteReader, sqlite_reader_close)

const struct load_reader *sqlite_reader_view(const SqliteReader *reader);

/*
 * Ends the reading, and leaves the store as one file, which another can safely replace. CONFLICT if
 * another program has it open.
 */
bool sqlite_reader_remove_log(SqliteReader *reader, GError **error);
