#include "collector/store/retired.h"

#include "tally/base/json.h"

#define RETIRED_VERSION 1

bool retired_add(Store *store, const char *agent, int64_t now_unix_ns, GError **error)
{
	g_autoptr(json_t) record =
		json_pack("{sisI}", "version", RETIRED_VERSION, "unix_ns", (json_int_t)now_unix_ns);
	GString *text = g_string_new(NULL);
	g_autoptr(GBytes) body = NULL;

	tally_json_dump(text, record, false);
	body = g_string_free_to_bytes(text);
	return store_put_documents(store, &(struct store_document){ RETIRED_KIND, agent, body }, 1,
				   error);
}

static bool add_retirement(void *retired, const struct store_document *document, GError **error)
{
	size_t size;
	const char *text = g_bytes_get_data(document->body, &size);
	g_autoptr(json_t) record = json_loadb(text, size, 0, NULL);
	int64_t unix_ns = json_integer_value(json_object_get(record, "unix_ns"));

	g_hash_table_insert(retired, g_strdup(document->key), g_memdup2(&unix_ns, sizeof(unix_ns)));
	return true;
}

GHashTable *retired_read(Store *store, GError **error)
{
	g_autoptr(GHashTable) retired =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

	if (!store_documents(store, RETIRED_KIND, "", add_retirement, retired, error))
		return NULL;
	return g_steal_pointer(&retired);
}
