/* Documents: small state and uploaded symbols, by kind and key. */
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/vault.h"

/* Smaller ones, such as the state of a capture, are written however full the store is. */
#define LARGE_BYTES (64 * KIB)

/* Documents do not give way as old profiles do, so they may not crowd those out. */
static bool check_room(Vault *vault, Link *link, GError **error)
{
	uint64_t max_bytes = vault->options->max_bytes;

	if (max_bytes && (uint64_t)schema_total(link, "document_bytes") > max_bytes / 2)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "symbols would take more than half of the store\n"
				  "  raise --max-size");
	return expiry_check_room(vault, link, error);
}

bool documents_put(void *self, const struct store_document *documents, size_t n_documents,
		   GError **error)
{
	Vault *vault = self;
	Link *link = database_write(vault->database);
	int64_t now_ns = tally_unix_ns();
	bool large = false;

	for (const struct store_document *at = documents; at < documents + n_documents; at++) {
		size_t size = 0;
		const void *body = at->body ? g_bytes_get_data(at->body, &size) : NULL;

		link_run(link, "DELETE FROM documents WHERE kind = ? AND key = ?",
			 VALUES(TEXT(at->kind), TEXT(at->key)));
		if (at->expires_unix_ns && at->expires_unix_ns <= now_ns)
			continue;
		link_run(link, "INSERT INTO documents VALUES (?, ?, ?, ?)",
			 VALUES(TEXT(at->kind), TEXT(at->key), INTEGER(at->expires_unix_ns),
				BLOB(body, size)));
		large |= size >= LARGE_BYTES;
	}
	if (large && !check_room(vault, link, error)) {
		database_roll_back(vault->database);
		return false;
	}
	return database_commit(vault->database, error);
}

static bool give_documents(Link *link, const char *kind, const char *prefix, store_document_fn each,
			   void *context, GError **error)
{
	g_autoptr(Rows) rows =
		link_select(link,
			    "SELECT key, expires, body FROM documents WHERE kind = ? AND key >= ?"
			    " AND (expires = 0 OR expires > ?) ORDER BY key",
			    VALUES(TEXT(kind), TEXT(prefix), INTEGER(tally_unix_ns())));

	while (link_next(link, rows)) {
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
	return link_check(link, error);
}

bool documents_list(void *self, const char *kind, const char *prefix, store_document_fn each,
		    void *context, GError **error)
{
	Vault *vault = self;
	Link *link = database_read(vault->database, error);
	bool done;

	if (!link)
		return false;
	done = give_documents(link, kind, prefix, each, context, error);
	database_end_read(vault->database, link);
	return done;
}
