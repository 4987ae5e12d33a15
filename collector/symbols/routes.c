#include "collector/symbols/routes.h"

#include <errno.h>

#include "collector/symbols/child.h"

/* Of the room that the server has for bodies, this leaves ingest enough to go on. */
#define MAX_UPLOAD_BYTES (192 * MIB)

static json_t *describe(const SymbolIndex *index)
{
	return json_pack("{s:s,s:o,s:o,s:o,s:b}", "build_id", index->build_id, "functions",
			 tally_json_sum(index->n_functions), "lines",
			 tally_json_sum(index->n_lines), "bytes", tally_json_sum(index->bytes),
			 "partial", index->partial);
}

static SymbolIndex *index_body(GBytes *body, GError **error)
{
	size_t size;
	const void *data = g_bytes_get_data(body, &size);
	SymbolIndex *index = NULL;

	if (!size) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the body is empty\n  send an ELF file: curl -T FILE");
		return NULL;
	}

	FILE *input = symbol_child_input(error);
	if (!input)
		return NULL;
	if (fwrite(data, 1, size, input) == size && fflush(input) == 0)
		index = symbol_child_run(input, error);
	else
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE, "cannot hold the file: %s",
				g_strerror(errno));
	fclose(input);
	return index;
}

static bool put_symbols(TallyRequest *request, void *catalog, GError **error)
{
	g_autoptr(SymbolIndex) index = index_body(tally_request_body(request), error);
	g_autoptr(SymbolIndex) in_use = index ? catalog_add(catalog, index, error) : NULL;

	if (!in_use)
		return false;

	json_t *reply = describe(in_use);
	json_object_set_new(reply, "stored", json_boolean(in_use == index));
	tally_reply_json(request, 200, reply);
	return true;
}

static bool list_symbols(TallyRequest *request, void *catalog, GError **error)
{
	g_autoptr(GHashTable) indexes = catalog_indexes(catalog, error);
	if (!indexes)
		return false;

	g_autoptr(GList) build_ids =
		g_list_sort(g_hash_table_get_keys(indexes), (GCompareFunc)strcmp);
	json_t *files = json_array();

	for (GList *item = build_ids; item; item = item->next)
		json_array_append_new(files, describe(g_hash_table_lookup(indexes, item->data)));
	tally_reply_json(request, 200, json_pack("{s:o}", "files", files));
	return true;
}

static bool delete_symbols(TallyRequest *request, void *catalog, GError **error)
{
	g_autofree char *build_id = g_ascii_strdown(tally_request_id(request), -1);

	if (!symbol_build_id_is_valid(build_id))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "that is not a build ID\n  GET /v1/symbols lists those stored");
	if (!catalog_remove(catalog, build_id, error))
		return false;
	tally_reply_json(request, 200, json_pack("{s:s,s:b}", "build_id", build_id, "deleted", 1));
	return true;
}

static const struct tally_route routes[] = {
	{ "PUT", "/v1/symbols", ACCESS_ADMIN, POOL_SLOW, NULL, MAX_UPLOAD_BYTES, put_symbols },
	{ "GET", "/v1/symbols", ACCESS_READ, POOL_QUERY, NULL, 0, list_symbols },
	{ "DELETE", "/v1/symbols/{id}", ACCESS_ADMIN, POOL_SLOW, NULL, 0, delete_symbols },
};

void symbol_routes_add(Catalog *catalog, TallyServer *server)
{
	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), catalog);
}
