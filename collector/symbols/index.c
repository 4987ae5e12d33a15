#include "collector/symbols/index.h"

#include "tally/base/cursor.h"

#define MAX_BUILD_ID_DIGITS 128

/* A GVariant: the version, the fields in their order, and from version 2 the code shift. */
#define MANIFEST_VERSION 2
#define PACKED_TYPE "(usstttbatataayaayt)"
#define PACKED_TYPE_1 "(usstttbatataayaay)"
enum { FIELD_STARTS = 7, FIELD_PAGES = 9, FIELD_CODE_SHIFT = 11 };

SymbolIndex *symbol_index_new(void)
{
	SymbolIndex *index = g_atomic_rc_box_new0(SymbolIndex);

	for (size_t detail = 0; detail < SYMBOL_DETAILS; detail++) {
		index->starts[detail] = g_array_new(false, false, sizeof(uint64_t));
		index->pages[detail] =
			g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	}
	return index;
}

SymbolIndex *symbol_index_ref(SymbolIndex *index)
{
	return g_atomic_rc_box_acquire(index);
}

static void clear_index(void *data)
{
	SymbolIndex *index = data;

	g_free(index->build_id);
	g_free(index->digest);
	for (size_t detail = 0; detail < SYMBOL_DETAILS; detail++) {
		g_array_unref(index->starts[detail]);
		g_ptr_array_unref(index->pages[detail]);
	}
}

void symbol_index_unref(SymbolIndex *index)
{
	g_atomic_rc_box_release_full(index, clear_index);
}

static GVariant *pack_starts(const GArray *starts)
{
	return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, starts->data, starts->len,
					 sizeof(uint64_t));
}

static GVariant *pack_pages(const GPtrArray *pages, bool wanted)
{
	size_t n_pages = wanted ? pages->len : 0;
	g_autofree GVariant **items = g_new(GVariant *, n_pages);

	for (size_t i = 0; i < n_pages; i++)
		items[i] =
			g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, pages->pdata[i], true);
	return g_variant_new_array(G_VARIANT_TYPE_BYTESTRING, items, n_pages);
}

GBytes *symbol_index_pack(const SymbolIndex *index, bool with_pages)
{
	g_autoptr(GVariant) packed = g_variant_ref_sink(g_variant_new(
		"(usstttb@at@at@aay@aayt)", MANIFEST_VERSION, index->build_id, index->digest,
		index->n_functions, index->n_lines, index->bytes, index->partial,
		pack_starts(index->starts[SYMBOL_FUNCTIONS]),
		pack_starts(index->starts[SYMBOL_LINES]),
		pack_pages(index->pages[SYMBOL_FUNCTIONS], with_pages),
		pack_pages(index->pages[SYMBOL_LINES], with_pages), index->code_shift));

	return g_variant_get_data_as_bytes(packed);
}

static bool unpack_detail(SymbolIndex *index, size_t detail, GVariant *packed)
{
	size_t n_starts;
	g_autoptr(GVariant) starts = g_variant_get_child_value(packed, FIELD_STARTS + detail);
	g_autoptr(GVariant) pages = g_variant_get_child_value(packed, FIELD_PAGES + detail);
	const void *addresses = g_variant_get_fixed_array(starts, &n_starts, sizeof(uint64_t));
	size_t n_pages = g_variant_n_children(pages);

	if (n_pages && n_pages != n_starts)
		return false;
	g_array_append_vals(index->starts[detail], addresses, n_starts);
	for (size_t i = 0; i < n_pages; i++) {
		g_autoptr(GVariant) page = g_variant_get_child_value(pages, i);

		g_ptr_array_add(index->pages[detail], g_variant_get_data_as_bytes(page));
	}
	return true;
}

SymbolIndex *symbol_index_unpack(GBytes *bytes, GError **error)
{
	struct cursor start = cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	uint32_t version = cursor_u32(&start);
	const GVariantType *type = G_VARIANT_TYPE(version == 1 ? PACKED_TYPE_1 : PACKED_TYPE);
	g_autoptr(GVariant) packed =
		g_variant_ref_sink(g_variant_new_from_bytes(type, bytes, false));
	g_autoptr(SymbolIndex) index = symbol_index_new();
	gboolean partial;

	g_variant_get_child(packed, 1, "s", &index->build_id);
	g_variant_get_child(packed, 2, "s", &index->digest);
	g_variant_get_child(packed, 3, "t", &index->n_functions);
	g_variant_get_child(packed, 4, "t", &index->n_lines);
	g_variant_get_child(packed, 5, "t", &index->bytes);
	g_variant_get_child(packed, 6, "b", &partial);
	index->partial = partial;
	index->has_code_shift = version != 1;
	if (index->has_code_shift)
		g_variant_get_child(packed, FIELD_CODE_SHIFT, "t", &index->code_shift);
	if (version && version <= MANIFEST_VERSION && symbol_build_id_is_valid(index->build_id) &&
	    symbol_build_id_is_valid(index->digest) &&
	    unpack_detail(index, SYMBOL_FUNCTIONS, packed) &&
	    unpack_detail(index, SYMBOL_LINES, packed))
		return g_steal_pointer(&index);
	tally_error_set(error, TALLY_ERROR_FAILED,
			"the symbol index is damaged, or was written by a newer collector");
	return NULL;
}

bool symbol_index_outranks(const SymbolIndex *index, const SymbolIndex *other)
{
	if (index->n_lines != other->n_lines)
		return index->n_lines > other->n_lines;
	if (index->n_functions != other->n_functions)
		return index->n_functions > other->n_functions;
	if (index->partial != other->partial)
		return other->partial;
	if (index->has_code_shift != other->has_code_shift)
		return index->has_code_shift;
	if (index->bytes != other->bytes)
		return index->bytes > other->bytes;
	return strcmp(index->digest, other->digest) > 0;
}

bool symbol_build_id_is_valid(const char *build_id)
{
	const char *digits = build_id + (build_id[0] == 'x');
	size_t length = strspn(digits, "0123456789abcdef");

	return length && length <= MAX_BUILD_ID_DIGITS && !digits[length];
}
