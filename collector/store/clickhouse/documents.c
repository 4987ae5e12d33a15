#include "collector/store/clickhouse/documents.h"

#include "collector/store/clickhouse/verified.h"

/* A version past this is damaged, and must not be built on. */
#define MAX_VERSION (INT64_MAX / 2)

struct request {
	const struct store_document *documents;
	size_t n_documents;
};

/* Documents have no horizon, but must not be read from or written to part of a database either. */
static bool check_whole(ClickHouse *self, GError **error)
{
	struct ch_horizons unused;

	return ch_horizons_get(self->horizons, &unused, error);
}

bool ch_put_documents(void *backend, const struct store_document *documents, size_t n_documents,
		      GError **error)
{
	ClickHouse *self = backend;

	return group_commit_join(self->document_puts, &(struct request){ documents, n_documents },
				 error) ||
	       ch_push_back(error);
}

/* Above all that are stored, so that the last write wins whatever the collectors' clocks say. */
static bool next_version(ClickHouse *self, int64_t *version, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT max(version) FROM documents_v2 WHERE " CH_READABLE
			      " AND version < %" PRId64,
			      MAX_VERSION);

	if (!ch_select_run(select, self->client, NULL, error))
		return false;

	int64_t highest = cursor_u64(&select->rows);
	int64_t now_ns = tally_unix_ns();
	*version = MAX(highest + 1, now_ns);
	return true;
}

void ch_document_write(const struct store_document *document, int64_t version, GString *rows)
{
	size_t size = 0, start = rows->len;
	const void *body = document->body ? g_bytes_get_data(document->body, &size) : NULL;

	row_bytes(rows, document->kind, strlen(document->kind));
	row_bytes(rows, document->key, strlen(document->key));
	row_u64(rows, version);
	row_u64(rows, document->expires_unix_ns);
	row_bytes(rows, body, size);
	ch_verified_end(rows, start);
}

bool ch_documents_commit(void *backend, void *const *requests, size_t n_requests, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(GString) rows = g_string_new(NULL);
	int64_t version;

	if (!check_whole(self, error) || !next_version(self, &version, error))
		return false;
	for (size_t i = 0; i < n_requests; i++) {
		const struct request *request = requests[i];

		for (size_t j = 0; j < request->n_documents; j++)
			ch_document_write(&request->documents[j], version++, rows);
	}
	return ch_insert(self->client, NULL, "documents_v2", rows, error);
}

/* Text goes into a statement as hex digits, which cannot be anything but its bytes. */
static void add_text(ChSelect *select, const char *text)
{
	ch_select_add(select, "unhex('");
	for (; *text; text++)
		ch_select_add(select, "%02x", (unsigned char)*text);
	ch_select_add(select, "')");
}

/* The least text that is above all those that start with `prefix`; "" if there is none. */
static char *past_prefix(const char *prefix)
{
	size_t length = strlen(prefix);

	while (length && prefix[length - 1] == '\xff')
		length--;

	char *past = g_strndup(prefix, length);
	if (length)
		past[length - 1]++;
	return past;
}

bool ch_documents(void *backend, const char *kind, const char *prefix, store_document_fn each,
		  void *context, GError **error)
{
	ClickHouse *self = backend;
	g_autofree char *past = past_prefix(prefix);
	g_autoptr(ChSelect) select = ch_verified_select("documents_v2");
	struct cursor row;

	/* It goes around no part, since an older version would show, such as a revoked token. */
	ch_select_add(select, "FINAL PREWHERE kind = ");
	add_text(select, kind);
	ch_select_add(select, " AND key >= ");
	add_text(select, prefix);
	if (*past) {
		ch_select_add(select, " AND key < ");
		add_text(select, past);
	}
	ch_select_add(select, " WHERE expires = 0 OR expires > %" PRId64 " ORDER BY key",
		      tally_unix_ns());
	if (!check_whole(self, error) || !ch_select_run(select, self->client, NULL, error))
		return ch_push_back(error);
	while (ch_verified_next(select, &row)) {
		row_read_bytes(&row); /* the kind */

		g_autofree char *key = row_read_text(&row);
		cursor_u64(&row); /* the version */

		int64_t expires_unix_ns = cursor_u64(&row);
		struct cursor content = row_read_bytes(&row);
		g_autoptr(GBytes) body = g_bytes_new(content.at, content.left);

		if (!each(context, &(struct store_document){ kind, key, body, expires_unix_ns },
			  error))
			return false;
	}
	return ch_select_check(select, error) &&
	       (!select->n_bad_rows || unpack_fail(error, "document"));
}
