#include "collector/store/sqlite/link.h"

static void note_failure(Link *link)
{
	int code = sqlite3_errcode(link->db) & 0xff;
	const char *path = sqlite3_db_filename(link->db, "main");

	if (link->failure)
		return;
	if (code == SQLITE_FULL)
		tally_error_set(&link->failure, TALLY_ERROR_NO_SPACE,
				"the collector's disk is full\n  free some space under %s", path);
	else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
		tally_error_set(&link->failure, TALLY_ERROR_DAMAGED,
				"%s is damaged or is no store: %s\n"
				"  restore it from a backup, or move it away to start afresh",
				path, sqlite3_errmsg(link->db));
	else
		tally_error_set(&link->failure, TALLY_ERROR_UNAVAILABLE, "cannot use the store: %s",
				sqlite3_errmsg(link->db));
}

static void finalize(void *statement)
{
	sqlite3_finalize(statement);
}

Link *link_open(const char *path, GError **error)
{
	const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
	Link *link = g_new0(Link, 1);

	link->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
	if (sqlite3_open_v2(path, &link->db, flags, NULL) != SQLITE_OK) {
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE, "cannot open %s: %s", path,
				sqlite3_errmsg(link->db));
		link_close(link);
		return NULL;
	}
	sqlite3_busy_timeout(link->db, LINK_BUSY_TIMEOUT_MS);
	/* Queries must go on when the disk is full. */
	link_script(link, "PRAGMA temp_store = MEMORY");
	return link;
}

void link_close(Link *link)
{
	g_hash_table_unref(link->statements);
	sqlite3_close(link->db);
	g_clear_error(&link->failure);
	g_free(link);
}

bool link_check(Link *link, GError **error)
{
	if (!link->failure)
		return true;
	g_propagate_error(error, g_steal_pointer(&link->failure));
	return false;
}

static int bind(Rows *rows, int index, const struct value *value)
{
	if (value->type == VALUE_INTEGER)
		return sqlite3_bind_int64(rows, index, value->integer);
	if (value->type == VALUE_TEXT)
		return sqlite3_bind_text(rows, index, value->data, -1, SQLITE_STATIC);
	return sqlite3_bind_blob64(rows, index, value->integer ? value->data : "", value->integer,
				   SQLITE_STATIC);
}

Rows *link_select(Link *link, const char *sql, const struct value *values)
{
	Rows *rows = g_hash_table_lookup(link->statements, sql);

	if (link->failure)
		return NULL;
	if (!rows) {
		if (sqlite3_prepare_v3(link->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &rows, NULL)) {
			note_failure(link);
			return NULL;
		}
		g_hash_table_insert(link->statements, (char *)sql, rows);
	}
	for (int i = 0; values && values[i].type != VALUE_END; i++)
		if (bind(rows, i + 1, &values[i]) != SQLITE_OK)
			note_failure(link);
	return rows;
}

bool link_next(Link *link, Rows *rows)
{
	int result = link->failure ? SQLITE_DONE : sqlite3_step(rows);

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		note_failure(link);
	return result == SQLITE_ROW;
}

int link_run(Link *link, const char *sql, const struct value *values)
{
	g_autoptr(Rows) rows = link_select(link, sql, values);

	while (link_next(link, rows))
		continue;
	return link->failure ? 0 : sqlite3_changes(link->db);
}

int64_t link_integer(Link *link, const char *sql, const struct value *values, int64_t otherwise)
{
	g_autoptr(Rows) rows = link_select(link, sql, values);

	if (!link_next(link, rows) || sqlite3_column_type(rows, 0) == SQLITE_NULL)
		return otherwise;
	return rows_integer(rows, 0);
}

void link_script(Link *link, const char *sql)
{
	if (!link->failure && sqlite3_exec(link->db, sql, NULL, NULL, NULL) != SQLITE_OK)
		note_failure(link);
}

void link_roll_back(Link *link)
{
	if (!sqlite3_get_autocommit(link->db))
		sqlite3_exec(link->db, "ROLLBACK", NULL, NULL, NULL);
}
