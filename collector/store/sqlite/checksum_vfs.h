/*
 * A layer between SQLite and the file system that puts a checksum on each page that is written and
 * verifies each that is read. So it covers all that a query depends on: rows, keys and indexes.
 *
 * A single flipped bit is corrected, on disk too. Any other damage fails the statement with
 * SQLITE_CORRUPT. Other programs can read the file, but a page that they write counts as damaged.
 * A file that has no checksums, such as an older store, is passed through.
 */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

/* Its name, for sqlite3_open_v2(). */
const char *checksum_vfs(void);

/* The connection's file, whose xRead() verifies too. NULL if it has no checksums. */
sqlite3_file *checksum_vfs_file(sqlite3 *db);

/* How many bits this process has corrected. */
uint64_t checksum_vfs_count_corrected(void);

/*
 * From now on this thread's reads change and log nothing. They add each page that fails to `faults`
 * instead, as its number and its enum page_state. NULL ends that.
 */
void checksum_vfs_observe(GHashTable *faults);

/* Lets this thread read damaged pages as they are, for as long as `on` is set. */
void checksum_vfs_tolerate(bool on);
