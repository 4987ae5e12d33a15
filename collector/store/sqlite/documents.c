/* Documents: small state and uploaded symbols, by kind and key. */
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/state.h"

/* Smaller ones, such as the state of a capture, are written however full the store is. */
#define LARGE_BYTES (64 * KIB)

/* Documents do not give way as old profiles do, so they may not crowd those out. */
static bool check_room(SqliteStore *store, Connection *connection, GError **error)
{
	uint64_t max_bytes = store->options->max_bytes;

	if (max_bytes && (uint64_t)schema_total(connection, "document_bytes") > max_bytes / 2)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "symbols would take more than half of the store\n"
				  "  raise --max-size");
	return expiry_check_room(store, connection, error);
}

void documents_write(Connection *connection, const struct store_document *document)
{
	size_t size = 0;
	const void *body = document->body ? g_bytes_get_data(document->body, &size) : NULL;

	connection_run(connection, "DELETE FROM documents WHERE kind = ? AND key = ?",
		       VALUES(TEXT(document->kind), TEXT(document->key)));
	if (!document->expires_unix_ns || document->expires_unix_ns > tally_unix_ns())
		connection_run(connection, "INSERT INTO documents VALUES (?, ?, ?, ?)",
			       VALUES(TEXT(document->kind), TEXT(document->key),
				      INTEGER(document->expires_unix_ns), BLOB(body, size)));
}

bool documents_put(void *self, const struct store_document *documents, size_t n_documents,
		   GError **error)
{
	SqliteStore *store = self;
	Connection *connection = database_write(store->database);
	bool large = false;

	for (const struct store_document *at = documents; at < documents + n_documents; at++) {
		documents_write(connection, at);
		large |= at->body && g_bytes_get_size(at->body) >= LARGE_BYTES;
	}
	if (large && !check_room(store, connection, error)) {
		database_roll_back(store->database);
		return false;
	}
	return database_commit(store->database, error);
}

bool documents_read(Connection *connection, const char *kind, const char *prefix,
		    store_document_fn each, void *context, GError **error)
{
	g_autoptr(Rows) rows = connection_select(
		connection,
		"SELECT key, expires, body FROM documents WHERE kind = ? AND key >= ?"
		" AND (expires = 0 OR expires > ?) ORDER BY key",
		VALUES(TEXT(kind), TEXT(prefix), INTEGER(tally_unix_ns())));

	while (connection_next(connection, rows)) {
		const char *key = (const char *)sqlite3_column_text(rows, 0);
		g_autoptr(GBytes) body = NULL;
		struct cursor bytes;

		if (!g_str_has_prefix(key, prefix))
			break;
		bytes = rows_blob(rows, 2);
		body = g_bytes_new(bytes.at, bytes.left);
		if (!each(context,
			  &(struct store_document){ kind, key, body, rows_integer(rows, 1) },
			  error))
			return false;
	}
	return connection_check(connection, error);
}

bool documents_list(void *self, const char *kind, const char *prefix, store_document_fn each,
		    void *context, GError **error)
{
	SqliteStore *store = self;
	Connection *connection = database_read(store->database, error);
	bool done;

	if (!connection)
		return false;
	done = documents_read(connection, kind, prefix, each, context, error);
	database_end_read(store->database, connection);
	return done;
}
