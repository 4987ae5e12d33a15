#include "collector/store/rollup/manifest.h"

#include <xxhash.h>

#include "collector/store/pack.h"

/* Raise it with any change to what a rollup holds, or to how functions are shown. */
#define FORMAT 2
#define ZSTD_LEVEL 1

uint64_t manifest_stamp(const struct tally_facts *facts)
{
	uint64_t stamp = 0, factor = 1;

	for (size_t i = 0; i < TALLY_SUMS; i++) {
		factor *= UINT64_C(0x9e3779b97f4a7c15);
		stamp += factor * (uint64_t)facts->sum[i];
	}
	return stamp;
}

uint64_t manifest_checksum(const void *body, size_t size)
{
	return XXH3_64bits(body, size);
}

static void group_free(void *data)
{
	struct manifest_group *group = data;

	g_array_unref(group->members);
	g_array_unref(group->symbols);
	g_array_unref(group->services);
	g_free(group);
}

Manifest *manifest_new(unsigned tier, int64_t start_ns)
{
	Manifest *manifest = g_new(Manifest, 1);

	*manifest = (Manifest){ tier, start_ns, 0, g_ptr_array_new_with_free_func(group_free),
				g_string_chunk_new(KIB) };
	return manifest;
}

void manifest_free(Manifest *manifest)
{
	g_ptr_array_unref(manifest->groups);
	g_string_chunk_free(manifest->text);
	g_free(manifest);
}

struct manifest_group *manifest_add_group(Manifest *manifest, const char *event)
{
	struct manifest_group *group = g_new0(struct manifest_group, 1);

	group->event = g_string_chunk_insert(manifest->text, event);
	group->members = g_array_new(false, false, sizeof(struct manifest_member));
	group->symbols = g_array_new(false, false, sizeof(struct symbol_version));
	group->services = g_array_new(false, false, sizeof(struct manifest_service));
	g_ptr_array_add(manifest->groups, group);
	return group;
}

static void pack_hash(GString *out, uint64_t hash)
{
	g_string_append_len(out, (const char *)&hash, sizeof(hash));
}

static void pack_blob(GString *out, struct manifest_blob blob)
{
	tally_varint_append(out, blob.slot);
	pack_hash(out, blob.checksum);
}

static void pack_group(GString *out, const struct manifest_group *group)
{
	const struct symbol_version *symbols = (const void *)group->symbols->data;
	const struct manifest_service *services = (const void *)group->services->data;

	pack_string(out, group->event);
	pack_blob(out, group->whole);
	pack_blob(out, group->costs);
	tally_varint_append(out, group->n_parts);
	tally_varint_append(out, group->members->len);
	g_string_append_len(out, group->members->data,
			    group->members->len * sizeof(struct manifest_member));
	tally_varint_append(out, group->symbols->len);
	for (size_t i = 0; i < group->symbols->len; i++) {
		pack_string(out, symbols[i].build_id);
		pack_hash(out, symbols[i].version);
	}
	tally_varint_append(out, group->services->len);
	for (size_t i = 0; i < group->services->len; i++) {
		pack_string(out, services[i].name);
		pack_blob(out, services[i].blob);
	}
}

/* It covers the key too, so a manifest that is found under another is refused. */
static uint64_t checksum_in(unsigned tier, int64_t start_ns, const void *data, size_t size)
{
	const uint64_t key[] = { FORMAT, tier, start_ns };

	return XXH3_64bits_withSeed(data, size, XXH3_64bits(key, sizeof(key)));
}

GBytes *manifest_pack(const Manifest *manifest)
{
	g_autoptr(GString) plain = g_string_new(NULL);
	GString *out = g_string_new(NULL);

	pack_hash(plain, manifest->digest);
	for (size_t i = 0; i < manifest->groups->len; i++)
		pack_group(plain, manifest->groups->pdata[i]);
	pack_section(out, plain->str, plain->len, ZSTD_LEVEL);
	pack_hash(out, checksum_in(manifest->tier, manifest->start_ns, out->str, out->len));
	return g_string_free_to_bytes(out);
}

static struct manifest_blob unpack_blob(struct cursor *in)
{
	struct manifest_blob blob = { .slot = cursor_varint(in) };

	blob.checksum = cursor_u64(in);
	return blob;
}

static void unpack_group(Manifest *manifest, struct cursor *in)
{
	struct manifest_group *group = manifest_add_group(manifest, cursor_string(in));
	uint32_t n_members;
	const void *members;

	group->whole = unpack_blob(in);
	group->costs = unpack_blob(in);
	group->n_parts = cursor_varint(in);
	in->failed |= group->n_parts >= manifest->groups->len;
	n_members = cursor_varint(in);
	members = cursor_take(in, (uint64_t)n_members * sizeof(struct manifest_member));
	if (members)
		g_array_append_vals(group->members, members, n_members);
	for (uint64_t left = cursor_varint(in); left && !in->failed; left--) {
		struct symbol_version symbols = { g_string_chunk_insert(manifest->text,
									cursor_string(in)) };

		symbols.version = cursor_u64(in);
		g_array_append_val(group->symbols, symbols);
	}
	for (uint64_t left = cursor_varint(in); left && !in->failed; left--) {
		struct manifest_service service = { g_string_chunk_insert(manifest->text,
									  cursor_string(in)) };

		service.blob = unpack_blob(in);
		g_array_append_val(group->services, service);
	}
}

Manifest *manifest_unpack(const struct store_rollup *stored)
{
	g_autoptr(Manifest) manifest = manifest_new(stored->tier, stored->start_ns);
	g_autoptr(GString) buffer = g_string_new(NULL);
	struct cursor all = cursor_over(stored->body, stored->size), in;
	size_t size = stored->size - MIN(stored->size, sizeof(uint64_t));
	struct cursor section = cursor_over(cursor_take(&all, size), size);

	if (cursor_u64(&all) != checksum_in(stored->tier, stored->start_ns, stored->body, size))
		return NULL;
	in = unpack_section(&section, buffer);
	manifest->digest = cursor_u64(&in);
	while (in.left && !in.failed)
		unpack_group(manifest, &in);
	return in.failed ? NULL : g_steal_pointer(&manifest);
}

static bool take_manifest(void *manifests, const struct store_rollup *stored, GError **error)
{
	Manifest *manifest = manifest_unpack(stored);

	if (manifest)
		g_ptr_array_add(manifests, manifest);
	return true;
}

bool manifest_read_slots(Store *store, const struct store_query *query, const GArray *ranges,
			 store_rollup_fn each, void *context, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (store_rollups(store, query, (const void *)ranges->data, ranges->len, each, context,
			  &failure) ||
	    g_error_matches(failure, TALLY_ERROR, TALLY_ERROR_DAMAGED))
		return true;
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

bool manifest_read(Store *store, const struct store_query *query, const GArray *ranges,
		   GPtrArray *manifests, GError **error)
{
	return manifest_read_slots(store, query, ranges, take_manifest, manifests, error);
}

bool manifest_check_symbols(Symbols *symbols, const GPtrArray *manifests, int64_t deadline_ns,
			    GError **error)
{
	g_autoptr(GArray) now = g_array_new(false, false, sizeof(struct symbol_version));
	g_autoptr(GPtrArray) groups = g_ptr_array_new();
	size_t next = 0;

	for (size_t i = 0; i < manifests->len; i++)
		g_ptr_array_extend(groups, ((Manifest *)manifests->pdata[i])->groups, NULL, NULL);
	for (size_t i = 0; i < groups->len; i++) {
		const GArray *then = ((struct manifest_group *)groups->pdata[i])->symbols;

		g_array_append_vals(now, then->data, then->len);
	}
	if (!symbols_versions(symbols, (void *)now->data, now->len, deadline_ns, error))
		return false;
	for (size_t i = 0; i < groups->len; i++) {
		struct manifest_group *group = groups->pdata[i];

		for (size_t file = 0; file < group->symbols->len; file++)
			group->renamed |= g_array_index(group->symbols, struct symbol_version, file)
						  .version !=
					  g_array_index(now, struct symbol_version, next++).version;
	}
	return true;
}
