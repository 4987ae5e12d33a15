#include "collector/store/sqlite/salvage.h"

#include "collector/store/sqlite/btree.h"
#include "collector/store/sqlite/checksum_vfs.h"

struct salvage {
	BtreeReader *reader;
	GHashTable *roots; /* the first page of each table and index of the old file, by name */
	Connection *connection; /* of the new one */

	/* Of the table or index in hand: */
	sqlite3_stmt *insert;
	int parameters[BTREE_MAX_COLUMNS]; /* where each stored column goes; 0 for nowhere */
	int rowid_parameter;
};

static void bind_column(sqlite3_stmt *insert, int parameter, const struct btree_column *column)
{
	const void *bytes = column->bytes.left ? (const void *)column->bytes.at : "";

	if (column->type == SQLITE_INTEGER)
		sqlite3_bind_int64(insert, parameter, column->integer);
	else if (column->type == SQLITE_TEXT)
		sqlite3_bind_text(insert, parameter, bytes, column->bytes.left, SQLITE_STATIC);
	else if (column->type == SQLITE_BLOB)
		sqlite3_bind_blob(insert, parameter, bytes, column->bytes.left, SQLITE_STATIC);
}

static bool copy_row(void *context, const struct btree_row *row, GError **error)
{
	struct salvage *salvage = context;

	sqlite3_clear_bindings(salvage->insert);
	if (salvage->rowid_parameter)
		sqlite3_bind_int64(salvage->insert, salvage->rowid_parameter, row->rowid);
	for (size_t i = 0; i < row->n_columns; i++)
		if (salvage->parameters[i])
			bind_column(salvage->insert, salvage->parameters[i], &row->columns[i]);
	connection_next(salvage->connection, salvage->insert);
	sqlite3_reset(salvage->insert);
	return connection_check(salvage->connection, error);
}

/* Parameter N is the table's Nth column. */
static void prepare_insert(struct salvage *salvage, const char *table)
{
	g_autoptr(GString) sql = g_string_new(NULL);
	g_autoptr(Rows) rows = connection_select(
		salvage->connection, "SELECT cid + 1, type = 'BLOB' FROM pragma_table_info(?)",
		VALUES(TEXT(table)));

	g_string_printf(sql, "INSERT OR IGNORE INTO %s VALUES ", table);
	while (connection_next(salvage->connection, rows)) {
		int parameter = rows_integer(rows, 0);

		g_string_append(sql, parameter == 1 ? "(" : ", ");
		g_string_append_printf(sql, rows_integer(rows, 1) ? "ifnull(?%d, x'')" : "?%d",
				       parameter);
	}
	g_string_append_c(sql, ')');
	g_clear_pointer(&salvage->insert, sqlite3_finalize);
	connection_note_result(
		salvage->connection,
		sqlite3_prepare_v2(salvage->connection->db, sql->str, -1, &salvage->insert, NULL));
}

/* An index, or a table without rowids, stores its columns in the order of its key. */
static void map_columns(struct salvage *salvage, const char *table, const char *tree)
{
	int key = connection_integer(salvage->connection,
				     "SELECT max(cid) + 1 FROM pragma_table_info(?) WHERE pk"
				     " HAVING count(*) = 1 AND type = 'INTEGER'",
				     VALUES(TEXT(table)), 0);
	g_autoptr(Rows) rows = connection_select(salvage->connection,
						 "SELECT seqno, cid + 1 FROM pragma_index_xinfo(?)",
						 VALUES(TEXT(tree)));

	salvage->rowid_parameter = key;
	for (int i = 0; i < BTREE_MAX_COLUMNS; i++)
		salvage->parameters[i] = i + 1;
	while (connection_next(salvage->connection, rows)) {
		salvage->parameters[rows_integer(rows, 0)] = rows_integer(rows, 1) ?: key;
		salvage->rowid_parameter = 0;
	}
}

static bool copy_tree(struct salvage *salvage, const char *table, const char *tree,
		      bool *incomplete, GError **error)
{
	uint32_t root = GPOINTER_TO_UINT(g_hash_table_lookup(salvage->roots, tree));

	if (!root)
		return tally_fail(error, TALLY_ERROR_DAMAGED,
				  "the store's list of tables is damaged beyond repair\n"
				  "  restore it from a backup, or move it away to start afresh");
	map_columns(salvage, table, tree);
	return connection_check(salvage->connection, error) &&
	       btree_read(salvage->reader, root, copy_row, salvage, incomplete, error);
}

static bool copy_table(struct salvage *salvage, const char *table, bool *incomplete, GError **error)
{
	/* The one that says most about a row comes first. */
	g_autoptr(GPtrArray) indexes = connection_texts(
		salvage->connection,
		"SELECT list.name FROM pragma_index_list(?) AS list JOIN sqlite_schema USING (name)"
		" WHERE NOT partial ORDER BY (SELECT count(*) FROM pragma_index_xinfo(list.name)) "
		"DESC",
		VALUES(TEXT(table)));

	prepare_insert(salvage, table);
	return copy_tree(salvage, table, table, incomplete, error) &&
	       (!*incomplete || !indexes->len ||
		copy_tree(salvage, table, indexes->pdata[0], incomplete, error));
}

static bool copy_tables(struct salvage *salvage, GPtrArray *incomplete, GError **error)
{
	/* Triggers work the totals out again, and rollups are a cache. */
	g_autoptr(GPtrArray) tables =
		connection_texts(salvage->connection,
				 "SELECT name FROM sqlite_schema WHERE type = 'table'"
				 " AND name NOT IN ('totals', 'rollups')",
				 NULL);

	for (unsigned i = 0; i < tables->len; i++) {
		bool lost_rows;

		if (!copy_table(salvage, tables->pdata[i], &lost_rows, error))
			return false;
		if (lost_rows)
			g_ptr_array_add(incomplete, g_strdup(tables->pdata[i]));
	}
	return true;
}

/* Even if its pages fail their checksums, since nothing can be found without it. */
static GHashTable *read_roots(Connection *connection)
{
	GHashTable *roots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(Rows) rows = NULL;

	checksum_vfs_tolerate(true);
	rows = connection_select(connection, "SELECT name, rootpage FROM sqlite_schema", NULL);
	while (connection_next(connection, rows))
		g_hash_table_insert(roots,
				    g_strdup((const char *)sqlite3_column_text(rows, 0) ?: ""),
				    GUINT_TO_POINTER(rows_integer(rows, 1)));
	checksum_vfs_tolerate(false);
	return roots;
}

/* Then no page has a checksum, and all would be dropped. */
static bool has_been_vacuumed(sqlite3_file *file)
{
	uint8_t first[PAGE_BYTES] = { 0 };

	file->pMethods->xRead(file, first, PAGE_BYTES, 0);
	return page_checksum_file_kind(first) == FILE_VACUUMED;
}

bool salvage_rows(Connection *from, Connection *to, GPtrArray *incomplete, GError **error)
{
	sqlite3_file *file = checksum_vfs_file(from->db);
	g_autoptr(GHashTable) roots = read_roots(from);
	g_autoptr(BtreeReader) reader = NULL;
	struct salvage salvage = { .roots = roots, .connection = to };
	sqlite3_int64 bytes = 0;
	bool done;

	sqlite3_db_release_memory(from->db);
	connection_note_result(from, sqlite3_wal_checkpoint_v2(from->db, NULL,
							       SQLITE_CHECKPOINT_FULL, NULL, NULL));
	connection_note_result(from, file->pMethods->xFileSize(file, &bytes));
	if (!connection_check(from, error))
		return false;
	if (has_been_vacuumed(file))
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "another program has run VACUUM on it\n  restart the collector");
	salvage.reader = reader = btree_reader_new(file, bytes / PAGE_BYTES);
	done = copy_tables(&salvage, incomplete, error);
	sqlite3_finalize(salvage.insert);
	return done;
}

bool salvage_write_back(Connection *from, Connection *to, GError **error)
{
	sqlite3_backup *backup;

	/* SQLite reads each page that it overwrites. */
	checksum_vfs_tolerate(true);
	backup = sqlite3_backup_init(to->db, "main", from->db, "main");
	if (backup) {
		int result = sqlite3_backup_step(backup, -1);

		sqlite3_backup_finish(backup);
		connection_note_result(to, result == SQLITE_DONE ? SQLITE_OK : result);
	} else {
		connection_note_result(to, sqlite3_errcode(to->db));
	}
	checksum_vfs_tolerate(false);
	sqlite3_db_release_memory(to->db);
	return connection_check(to, error);
}
