/*
 * One SQLite connection, with its statements prepared once. One thread at a time.
 *
 * As with a cursor, the first failure sticks: later statements do nothing and give no rows, so a
 * run of them needs one check at its end.
 */
#pragma once

#include <sqlite3.h>

#include "tally/base/cursor.h"
#include "tally/base/units.h"

#define CONNECTION_BUSY_TIMEOUT_MS 2000

typedef struct Connection {
	sqlite3 *db;
	GHashTable *statements; /* by the address of their text */
	GError *failure;
	_Atomic bool *damaged; /* if not NULL, set once damage has been met */
} Connection;

/* A statement's parameter, which is borrowed until its rows are closed. */
struct value {
	enum { VALUE_END, VALUE_INTEGER, VALUE_TEXT, VALUE_BLOB } type;
	int64_t integer; /* or the size of a blob */
	const void *data;
};

#define INTEGER(number) ((struct value){ VALUE_INTEGER, (int64_t)(number) })
#define TEXT(text) ((struct value){ VALUE_TEXT, 0, (text) })
#define BLOB(data, size) ((struct value){ VALUE_BLOB, (int64_t)(size), (data) })
#define PACKED(string) BLOB((string)->str, (string)->len)
#define VALUES(...) ((const struct value[]){ __VA_ARGS__, { VALUE_END } })

Connection *connection_open(const char *path, GError **error);
Connection *connection_open_read_only(const char *path, GError **error);
void connection_close(Connection *connection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Connection, connection_close)

/* Whether all has gone well since the last call. */
bool connection_check(Connection *connection, GError **error);
/* Clears the failure if it is damage, and returns whether it was. */
bool connection_forget_damage(Connection *connection);
/* Sets `damaged` if that is the cause of a failure, as the two functions above do. */
bool connection_note_damage(Connection *connection, const GError *failure);
/* Sets the failure from the result of a call on `db`, unless that is SQLITE_OK. */
void connection_note_result(Connection *connection, int result);

typedef sqlite3_stmt Rows;

/* `sql` is a string constant, and `values` may be NULL. */
Rows *connection_select(Connection *connection, const char *sql, const struct value *values);
bool connection_next(Connection *connection, Rows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rows, sqlite3_reset)

/* Returns how many rows it changed. */
int connection_run(Connection *connection, const char *sql, const struct value *values);
/* The first column of the first row, or `otherwise` if that is NULL or there is none. */
int64_t connection_integer(Connection *connection, const char *sql, const struct value *values,
			   int64_t otherwise);
/* The first column of each row, as strings that the array owns. */
GPtrArray *connection_texts(Connection *connection, const char *sql, const struct value *values);
/* Several statements that are run once. */
void connection_script(Connection *connection, const char *sql);
/* Ends the transaction, if there is one, even after a failure. */
void connection_roll_back(Connection *connection);

static inline int64_t rows_integer(Rows *rows, int column)
{
	return sqlite3_column_int64(rows, column);
}

/* Valid until the next row. */
static inline struct cursor rows_blob(Rows *rows, int column)
{
	const void *data = sqlite3_column_blob(rows, column);

	return cursor_over(data, sqlite3_column_bytes(rows, column));
}
