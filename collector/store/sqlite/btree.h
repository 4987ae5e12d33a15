/*
 * Reads the rows of a damaged database file, where SQLite itself would stop at the first bad page.
 * It follows SQLite's documented file format, and reads only pages that pass their checksums.
 */
#pragma once

#include "collector/store/sqlite/connection.h"
#include "collector/store/sqlite/page_checksum.h"

#define BTREE_MAX_COLUMNS 32

typedef struct BtreeReader BtreeReader;

/* `file` is from checksum_vfs_file(), and has all that was in its log. */
BtreeReader *btree_reader_new(sqlite3_file *file, uint32_t n_pages);
void btree_reader_free(BtreeReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BtreeReader, btree_reader_free)

struct btree_column {
	int type; /* SQLITE_INTEGER, SQLITE_TEXT, SQLITE_BLOB or SQLITE_NULL */
	int64_t integer;
	struct cursor bytes;
};

struct btree_row {
	int64_t rowid; /* 0 in an index, and in a table that has none */
	struct btree_column columns[BTREE_MAX_COLUMNS];
	size_t n_columns;
};

typedef bool (*btree_row_fn)(void *context, const struct btree_row *row, GError **error);

/*
 * Gives each readable row of the table or index at `root`, and sets `incomplete` if there are
 * others. Each can be read once. Fails only if the disk or `each` does.
 */
bool btree_read(BtreeReader *reader, uint32_t root, btree_row_fn each, void *context,
		bool *incomplete, GError **error);
