#include "collector/symbols/skeletons.h"

#include "tally/base/cursor.h"

#define KEPT_NS (NS_PER_S * 24 * 3600)
#define PIECE_BYTES (4 * MIB) /* at once, so that an upload does not hold up ingest */
#define DELETED 1	      /* an expiry long past */

/* The list of units is written last and expires first, so that its program is whole. */
#define KIND_UNITS "symbols-units"     /* BUILD_ID/UPLOAD/ */
#define KIND_PROGRAM "symbols-program" /* BUILD_ID/UPLOAD/NUMBER/ */

bool skeletons_keep(Store *store, const char *build_id, const GArray *unit_ids, GBytes *program,
		    GError **error)
{
	g_autofree char *upload = g_uuid_string_random();
	g_autofree char *key = g_strdup_printf("%s/%s/", build_id, upload);
	g_autoptr(GBytes) ids = g_bytes_new(
		unit_ids->data, MIN(unit_ids->len * sizeof(uint64_t), STORE_MAX_DOCUMENT_BYTES));
	struct store_document list = { KIND_UNITS, key, ids, tally_unix_ns() + KEPT_NS };
	size_t size = g_bytes_get_size(program);

	if (!skeletons_forget(store, build_id, error))
		return false;
	for (size_t at = 0; at < size; at += PIECE_BYTES) {
		g_autofree char *piece_key = g_strdup_printf("%s%04zu/", key, at / PIECE_BYTES);
		g_autoptr(GBytes) body =
			g_bytes_new_from_bytes(program, at, MIN(PIECE_BYTES, size - at));
		struct store_document piece = { KIND_PROGRAM, piece_key, body,
						list.expires_unix_ns + 600 * NS_PER_S };

		if (!store_put_documents(store, &piece, 1, error))
			return false;
	}
	return store_put_documents(store, &list, 1, error);
}

struct search {
	GHashTable *wanted;
	char *key; /* of the best so far */
	size_t n_shared, n_skeletons;
};

static bool compare_units(void *context, const struct store_document *list, GError **error)
{
	struct search *search = context;
	size_t size = g_bytes_get_size(list->body), n_shared = 0;

	for (struct cursor ids = cursor_over(g_bytes_get_data(list->body, NULL), size); ids.left;)
		n_shared += g_hash_table_contains(search->wanted, &(uint64_t){ cursor_u64(&ids) });
	if (n_shared > search->n_shared) {
		g_free(search->key);
		*search = (struct search){ search->wanted, g_strdup(list->key), n_shared,
					   size / sizeof(uint64_t) };
	}
	return true;
}

static bool append_piece(void *program, const struct store_document *piece, GError **error)
{
	g_byte_array_append(program, g_bytes_get_data(piece->body, NULL),
			    g_bytes_get_size(piece->body));
	return true;
}

GBytes *skeletons_find(Store *store, const GArray *unit_ids, size_t *n_skeletons, GError **error)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GByteArray) program = g_byte_array_new();
	struct search search = { wanted };

	for (size_t i = 0; i < unit_ids->len; i++)
		g_hash_table_add(wanted, &g_array_index(unit_ids, uint64_t, i));

	bool read = store_documents(store, KIND_UNITS, "", compare_units, &search, error);
	g_autofree char *key = search.key;

	if (!read ||
	    (key && !store_documents(store, KIND_PROGRAM, key, append_piece, program, error)))
		return NULL;
	if (!program->len) {
		tally_error_set(
			error, TALLY_ERROR_INVALID,
			"the file is split DWARF, and no program that was uploaded in the last "
			"day lacks it\n  upload the unstripped program first");
		return NULL;
	}
	*n_skeletons = search.n_skeletons;
	return g_byte_array_free_to_bytes(g_steal_pointer(&program));
}

static bool collect_key(void *keys, const struct store_document *document, GError **error)
{
	g_ptr_array_add(keys, g_strdup(document->key));
	return true;
}

static bool delete_documents(Store *store, const char *kind, const char *prefix, GError **error)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
	bool done = store_documents(store, kind, prefix, collect_key, keys, error);

	for (size_t i = 0; done && i < keys->len; i++)
		done = store_put_documents(
			store, &(struct store_document){ kind, keys->pdata[i], nothing, DELETED },
			1, error);
	return done;
}

bool skeletons_forget(Store *store, const char *build_id, GError **error)
{
	g_autofree char *prefix = g_strconcat(build_id, "/", NULL);

	return delete_documents(store, KIND_UNITS, prefix, error) &&
	       delete_documents(store, KIND_PROGRAM, prefix, error);
}
