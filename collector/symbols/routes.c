#include "collector/symbols/routes.h"

#include <errno.h>

#include "collector/symbols/child.h"
#include "collector/symbols/skeletons.h"
#include "collector/symbols/split_units.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* Of the room that the server has for bodies, this leaves ingest enough to go on. */
#define MAX_UPLOAD_BYTES (192 * MIB)

static json_t *describe(const SymbolIndex *index)
{
	return json_pack("{s:s,s:o,s:o,s:o,s:b}", "build_id", index->build_id, "functions",
			 tally_json_sum(index->n_functions), "lines",
			 tally_json_sum(index->n_lines), "bytes", tally_json_sum(index->bytes),
			 "partial", index->partial);
}

static FILE *hold(GBytes *bytes, GError **error)
{
	g_autoptr(FILE) file = symbol_child_input(error);
	size_t size;
	const void *data = g_bytes_get_data(bytes, &size);

	if (file && (fwrite(data, 1, size, file) != size || fflush(file) != 0)) {
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE, "cannot hold the file: %s",
				g_strerror(errno));
		return NULL;
	}
	return g_steal_pointer(&file);
}

static SymbolIndex *index_files(GBytes *program, GBytes *split, GError **error)
{
	g_autoptr(FILE) input = hold(program, error);
	g_autoptr(FILE) split_input = input && split ? hold(split, error) : NULL;

	return input && (split_input || !split) ? symbol_child_run(input, split_input, error)
						: NULL;
}

/* `body`, which is `file`, is a .dwo or .dwp file. */
static SymbolIndex *index_split(Store *store, GBytes *body, const TallyElf *file, GError **error)
{
	g_autoptr(GArray) ids = split_unit_ids(file);
	g_autoptr(GBytes) program = NULL;
	size_t n_skeletons = 0;

	if (!ids->len) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the file is split DWARF, but not of version 5\n"
				"  build with -gdwarf-5, or without -gsplit-dwarf");
		return NULL;
	}
	program = skeletons_find(store, ids, &n_skeletons, error);
	if (program && n_skeletons > 1 && !split_is_package(file)) {
		tally_error_set(
			error, TALLY_ERROR_INVALID,
			"the file has one of its program's %zu units\n"
			"  upload them all as one package: llvm-dwp -e PROGRAM -o PROGRAM.dwp",
			n_skeletons);
		return NULL;
	}
	return program ? index_files(program, body, error) : NULL;
}

static SymbolIndex *index_body(Store *store, GBytes *body, GError **error)
{
	if (!g_bytes_get_size(body)) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the body is empty\n  send an ELF file: curl -T FILE");
		return NULL;
	}

	g_autoptr(TallyElf) file = tally_elf_from_bytes(body, NULL);

	if (file && split_is_part(file))
		return index_split(store, body, file, error);

	g_autoptr(SymbolIndex) index = index_files(body, NULL, error);
	g_autoptr(GArray) ids = file && index && index->partial ? split_unit_ids(file) : NULL;

	if (ids && ids->len && !skeletons_keep(store, index->build_id, ids, body, error))
		return NULL;
	return g_steal_pointer(&index);
}

static bool put_symbols(TallyRequest *request, void *context, GError **error)
{
	const struct symbol_routes *routes = context;
	g_autoptr(SymbolIndex) index =
		index_body(routes->store, tally_request_body(request), error);
	g_autoptr(SymbolIndex) in_use = index ? catalog_add(routes->catalog, index, error) : NULL;

	if (!in_use)
		return false;

	json_t *reply = describe(in_use);
	json_object_set_new(reply, "stored", json_boolean(in_use == index));
	tally_reply_json(request, 200, reply);
	return true;
}

static bool list_symbols(TallyRequest *request, void *context, GError **error)
{
	const struct symbol_routes *routes = context;
	g_autoptr(GHashTable) indexes = catalog_indexes(routes->catalog, error);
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

static bool delete_symbols(TallyRequest *request, void *context, GError **error)
{
	const struct symbol_routes *routes = context;
	g_autofree char *build_id = g_ascii_strdown(tally_request_id(request), -1);

	if (!symbol_build_id_is_valid(build_id))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "that is not a build ID\n  GET /v1/symbols lists those stored");
	if (!skeletons_forget(routes->store, build_id, error) ||
	    !catalog_remove(routes->catalog, build_id, error))
		return false;
	tally_reply_json(request, 200, json_pack("{s:s,s:b}", "build_id", build_id, "deleted", 1));
	return true;
}

static const struct tally_route routes[] = {
	{ "PUT", "/v1/symbols", ACCESS_ADMIN, POOL_SLOW, NULL, MAX_UPLOAD_BYTES, put_symbols },
	{ "GET", "/v1/symbols", ACCESS_READ, POOL_QUERY, NULL, 0, list_symbols },
	{ "DELETE", "/v1/symbols/{id}", ACCESS_ADMIN, POOL_SLOW, NULL, 0, delete_symbols },
};

void symbol_routes_add(struct symbol_routes *context, TallyServer *server)
{
	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), context);
}
