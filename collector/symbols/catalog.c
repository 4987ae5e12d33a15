#include "collector/symbols/catalog.h"

#define MAX_CACHE_BYTES (64 * MIB)
#define MAX_WRITE_BYTES (4 * MIB) /* at once, so that an upload does not hold up ingest */

#define KIND_TOKEN "symbols-changed"
#define KIND_MANIFEST "symbols"	 /* BUILD_ID/DIGEST/ */
#define KIND_PAGE "symbols-page" /* BUILD_ID/DIGEST/DETAIL/NUMBER/ */
#define DELETED 1		 /* an expiry long past */

struct cached_page {
	GList link;
	char *key;
	Page *page;
};

struct Catalog {
	Store *store;
	GMutex lock;
	GBytes *token;
	GHashTable *indexes; /* as of `token` */
	GHashTable *pages;   /* from key to struct cached_page */
	GQueue recent;	     /* the last used first */
	size_t cached_bytes;
};

static void free_cached_page(void *data)
{
	struct cached_page *cached = data;

	page_unref(cached->page);
	g_free(cached->key);
	g_free(cached);
}

static GHashTable *new_index_table(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
				     (GDestroyNotify)symbol_index_unref);
}

Catalog *catalog_new(Store *store)
{
	Catalog *catalog = g_new0(Catalog, 1);

	catalog->store = store;
	g_mutex_init(&catalog->lock);
	catalog->token = g_bytes_new(NULL, 0);
	catalog->indexes = new_index_table();
	catalog->pages = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_cached_page);
	return catalog;
}

void catalog_free(Catalog *catalog)
{
	g_mutex_clear(&catalog->lock);
	g_bytes_unref(catalog->token);
	g_hash_table_unref(catalog->indexes);
	g_hash_table_unref(catalog->pages);
	g_free(catalog);
}

static bool copy_body(void *context, const struct store_document *document, GError **error)
{
	GBytes **body = context;

	g_bytes_unref(*body);
	*body = g_bytes_new(g_bytes_get_data(document->body, NULL),
			    g_bytes_get_size(document->body));
	return true;
}

/* Empty if there is no such document. */
static GBytes *read_body(Catalog *catalog, const char *kind, const char *key, GError **error)
{
	g_autoptr(GBytes) body = g_bytes_new(NULL, 0);

	if (!store_documents(catalog->store, kind, key, copy_body, &body, error))
		return NULL;
	return g_steal_pointer(&body);
}

static bool keep_best(void *context, const struct store_document *document, GError **error)
{
	g_autoptr(GError) damage = NULL;
	g_autoptr(SymbolIndex) index = symbol_index_unpack(document->body, &damage);

	if (!index) {
		g_warning("ignoring the symbols %s: %s", document->key, damage->message);
		return true;
	}

	const SymbolIndex *other = g_hash_table_lookup(context, index->build_id);
	if (!other || symbol_index_outranks(index, other))
		g_hash_table_replace(context, index->build_id, symbol_index_ref(index));
	return true;
}

static GHashTable *indexes_as_of(Catalog *catalog, GBytes *token)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&catalog->lock);

	return g_bytes_equal(token, catalog->token) ? g_hash_table_ref(catalog->indexes) : NULL;
}

GHashTable *catalog_indexes(Catalog *catalog, GError **error)
{
	g_autoptr(GBytes) token = read_body(catalog, KIND_TOKEN, "", error);
	GHashTable *known = token ? indexes_as_of(catalog, token) : NULL;

	if (!token || known)
		return known;

	g_autoptr(GHashTable) indexes = new_index_table();
	if (!store_documents(catalog->store, KIND_MANIFEST, "", keep_best, indexes, error))
		return NULL;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&catalog->lock);
	g_bytes_unref(catalog->token);
	g_hash_table_unref(catalog->indexes);
	catalog->token = g_steal_pointer(&token);
	catalog->indexes = g_hash_table_ref(indexes);
	return g_steal_pointer(&indexes);
}

static char *page_key(const SymbolIndex *index, size_t detail, size_t number)
{
	return g_strdup_printf("%s/%s/%zu/%zu/", index->build_id, index->digest, detail, number);
}

/* Stores the pages of `index`, or deletes them if it has none. */
static bool write_pages(Catalog *catalog, const SymbolIndex *index, size_t detail, GError **error)
{
	g_autoptr(GArray) documents = g_array_new(false, false, sizeof(struct store_document));
	g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
	const GPtrArray *pages = index->pages[detail];
	size_t n_pages = index->starts[detail]->len, bytes = 0;

	for (size_t i = 0; i < n_pages; i++) {
		g_ptr_array_add(keys, page_key(index, detail, i));

		struct store_document document = { KIND_PAGE, keys->pdata[i],
						   pages->len ? pages->pdata[i] : nothing,
						   pages->len ? 0 : DELETED };
		g_array_append_val(documents, document);
		bytes += g_bytes_get_size(document.body);
		if (bytes < MAX_WRITE_BYTES && i + 1 < n_pages)
			continue;
		if (!store_put_documents(catalog->store, (void *)documents->data, documents->len,
					 error))
			return false;
		g_array_set_size(documents, 0);
		bytes = 0;
	}
	return true;
}

static bool write_all_pages(Catalog *catalog, const SymbolIndex *index, GError **error)
{
	return write_pages(catalog, index, SYMBOL_FUNCTIONS, error) &&
	       write_pages(catalog, index, SYMBOL_LINES, error);
}

static bool write_manifest(Catalog *catalog, const SymbolIndex *index, int64_t expires_unix_ns,
			   GError **error)
{
	g_autofree char *key = g_strdup_printf("%s/%s/", index->build_id, index->digest);
	g_autoptr(GBytes) body = symbol_index_pack(index, false);
	struct store_document manifest = { KIND_MANIFEST, key, body, expires_unix_ns };

	return store_put_documents(catalog->store, &manifest, 1, error);
}

static bool announce_change(Catalog *catalog, GError **error)
{
	char *text = g_uuid_string_random();
	g_autoptr(GBytes) body = g_bytes_new_take(text, strlen(text));
	struct store_document token = { KIND_TOKEN, "token", body };

	return store_put_documents(catalog->store, &token, 1, error);
}

SymbolIndex *catalog_add(Catalog *catalog, SymbolIndex *index, GError **error)
{
	g_autoptr(GHashTable) indexes = catalog_indexes(catalog, error);
	if (!indexes)
		return NULL;

	SymbolIndex *known = g_hash_table_lookup(indexes, index->build_id);
	if (known && symbol_index_outranks(known, index))
		return symbol_index_ref(known);
	if (!write_all_pages(catalog, index, error) || !write_manifest(catalog, index, 0, error) ||
	    !announce_change(catalog, error))
		return NULL;
	return symbol_index_ref(index);
}

static bool collect_index(void *context, const struct store_document *document, GError **error)
{
	SymbolIndex *index = symbol_index_unpack(document->body, NULL);

	if (index)
		g_ptr_array_add(context, index);
	return true;
}

bool catalog_remove(Catalog *catalog, const char *build_id, GError **error)
{
	g_autoptr(GPtrArray) indexes =
		g_ptr_array_new_with_free_func((GDestroyNotify)symbol_index_unref);
	g_autofree char *prefix = g_strconcat(build_id, "/", NULL);

	if (!store_documents(catalog->store, KIND_MANIFEST, prefix, collect_index, indexes, error))
		return false;
	for (size_t i = 0; i < indexes->len; i++) {
		if (!write_manifest(catalog, indexes->pdata[i], DELETED, error))
			return false;
	}
	/* Also when none is left, which completes a removal that failed here before. */
	if (!announce_change(catalog, error))
		return false;
	for (size_t i = 0; i < indexes->len; i++) {
		if (!write_all_pages(catalog, indexes->pdata[i], error))
			return false;
	}
	return indexes->len || tally_fail(error, TALLY_ERROR_NOT_FOUND,
					  "no symbols are stored for build ID %s\n"
					  "  GET /v1/symbols lists those that are",
					  build_id);
}

static Page *cache_find(Catalog *catalog, const char *key)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&catalog->lock);
	struct cached_page *cached = g_hash_table_lookup(catalog->pages, key);

	if (!cached)
		return NULL;
	g_queue_unlink(&catalog->recent, &cached->link);
	g_queue_push_head_link(&catalog->recent, &cached->link);
	return page_ref(cached->page);
}

static void cache_add(Catalog *catalog, const char *key, Page *page)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&catalog->lock);

	if (g_hash_table_contains(catalog->pages, key))
		return;

	struct cached_page *cached = g_new(struct cached_page, 1);
	*cached = (struct cached_page){ { .data = cached }, g_strdup(key), page_ref(page) };
	g_hash_table_insert(catalog->pages, cached->key, cached);
	g_queue_push_head_link(&catalog->recent, &cached->link);
	catalog->cached_bytes += page_bytes(page);
	while (catalog->cached_bytes > MAX_CACHE_BYTES) {
		struct cached_page *oldest = g_queue_pop_tail_link(&catalog->recent)->data;

		catalog->cached_bytes -= page_bytes(oldest->page);
		g_hash_table_remove(catalog->pages, oldest->key);
	}
}

Page *catalog_page(Catalog *catalog, const SymbolIndex *index, enum symbol_detail detail,
		   size_t number, GError **error)
{
	g_autofree char *key = page_key(index, detail, number);
	Page *page = cache_find(catalog, key);

	if (page)
		return page;

	g_autoptr(GBytes) stored = read_body(catalog, KIND_PAGE, key, error);
	if (!stored)
		return NULL;
	page = page_open(stored, NULL);
	if (page)
		cache_add(catalog, key, page);
	else
		tally_error_set(error, TALLY_ERROR_FAILED,
				"the symbols of build ID %s are damaged, or were just deleted\n"
				"  ask again; if this stays, upload the file again",
				index->build_id);
	return page;
}
