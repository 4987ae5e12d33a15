#include "collector/store/sqlite/connection.h"

#include "collector/store/sqlite/checksum_vfs.h"

_Static_assert(SQLITE_VERSION_NUMBER >= 3035000, "the store's SQL needs SQLite 3.35 or later");

void connection_note_result(Connection *connection, int result)
{
	const char *path = sqlite3_db_filename(connection->db, "main");
	const char *cause = result == sqlite3_errcode(connection->db)
				    ? sqlite3_errmsg(connection->db)
				    : sqlite3_errstr(result);

	if (connection->failure || result == SQLITE_OK)
		return;
	if (result == SQLITE_FULL ||
	    sqlite3_extended_errcode(connection->db) == SQLITE_IOERR_SHMSIZE)
		tally_error_set(&connection->failure, TALLY_ERROR_NO_SPACE,
				"the collector's disk is full\n  free some space under %s", path);
	else if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
		tally_error_set(&connection->failure, TALLY_ERROR_DAMAGED,
				"%s is damaged or is no store: %s\n"
				"  tally-collector --check names the damage",
				path, cause);
	else
		tally_error_set(&connection->failure, TALLY_ERROR_UNAVAILABLE,
				"cannot use the store: %s", cause);
}

static void note_failure(Connection *connection)
{
	connection_note_result(connection, sqlite3_errcode(connection->db));
}

static void finalize(void *statement)
{
	sqlite3_finalize(statement);
}

static Connection *open_with(const char *path, int flags, GError **error)
{
	Connection *connection = g_new0(Connection, 1);

	connection->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
	if (sqlite3_open_v2(path, &connection->db, flags | SQLITE_OPEN_NOMUTEX, checksum_vfs()) !=
	    SQLITE_OK) {
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE, "cannot open %s: %s", path,
				sqlite3_errmsg(connection->db));
		connection_close(connection);
		return NULL;
	}
	sqlite3_busy_timeout(connection->db, CONNECTION_BUSY_TIMEOUT_MS);
	/* Queries must go on when the disk is full. */
	connection_script(connection, "PRAGMA temp_store = MEMORY");
	return connection;
}

Connection *connection_open(const char *path, GError **error)
{
	return open_with(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, error);
}

Connection *connection_open_read_only(const char *path, GError **error)
{
	return open_with(path, SQLITE_OPEN_READONLY, error);
}

void connection_close(Connection *connection)
{
	g_hash_table_unref(connection->statements);
	sqlite3_close(connection->db);
	g_clear_error(&connection->failure);
	g_free(connection);
}

bool connection_note_damage(Connection *connection, const GError *failure)
{
	bool is_damage = failure && tally_error_cause(failure) == TALLY_ERROR_DAMAGED;

	if (is_damage && connection->damaged)
		*connection->damaged = true;
	return is_damage;
}

bool connection_forget_damage(Connection *connection)
{
	if (!connection_note_damage(connection, connection->failure))
		return false;
	g_clear_error(&connection->failure);
	return true;
}

bool connection_check(Connection *connection, GError **error)
{
	if (!connection->failure)
		return true;
	connection_note_damage(connection, connection->failure);
	g_propagate_error(error, g_steal_pointer(&connection->failure));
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

Rows *connection_select(Connection *connection, const char *sql, const struct value *values)
{
	Rows *rows = g_hash_table_lookup(connection->statements, sql);

	if (connection->failure)
		return NULL;
	if (!rows) {
		if (sqlite3_prepare_v3(connection->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &rows,
				       NULL)) {
			note_failure(connection);
			return NULL;
		}
		g_hash_table_insert(connection->statements, (char *)sql, rows);
	}
	for (int i = 0; values && values[i].type != VALUE_END; i++)
		if (bind(rows, i + 1, &values[i]) != SQLITE_OK)
			note_failure(connection);
	return rows;
}

bool connection_next(Connection *connection, Rows *rows)
{
	int result = connection->failure ? SQLITE_DONE : sqlite3_step(rows);

	if (result != SQLITE_ROW && result != SQLITE_DONE)
		note_failure(connection);
	return result == SQLITE_ROW;
}

int connection_run(Connection *connection, const char *sql, const struct value *values)
{
	g_autoptr(Rows) rows = connection_select(connection, sql, values);

	while (connection_next(connection, rows))
		continue;
	return connection->failure ? 0 : sqlite3_changes(connection->db);
}

int64_t connection_integer(Connection *connection, const char *sql, const struct value *values,
			   int64_t otherwise)
{
	g_autoptr(Rows) rows = connection_select(connection, sql, values);

	if (!connection_next(connection, rows) || sqlite3_column_type(rows, 0) == SQLITE_NULL)
		return otherwise;
	return rows_integer(rows, 0);
}

GPtrArray *connection_texts(Connection *connection, const char *sql, const struct value *values)
{
	GPtrArray *texts = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(Rows) rows = connection_select(connection, sql, values);

	while (connection_next(connection, rows))
		g_ptr_array_add(texts, g_strdup((const char *)sqlite3_column_text(rows, 0)));
	return texts;
}

void connection_script(Connection *connection, const char *sql)
{
	if (!connection->failure &&
	    sqlite3_exec(connection->db, sql, NULL, NULL, NULL) != SQLITE_OK)
		note_failure(connection);
}

void connection_roll_back(Connection *connection)
{
	if (!sqlite3_get_autocommit(connection->db))
		sqlite3_exec(connection->db, "ROLLBACK", NULL, NULL, NULL);
}
