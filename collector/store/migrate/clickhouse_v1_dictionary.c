/*
 * An entry has a kind and a hash. A stack's body is the kind and hash of its trunk, which is the
 * stack below it and is stored likewise, and then the hashes of the functions above that.
 */
#include "collector/store/migrate/clickhouse_v1_parts.h"

enum { KIND_FUNCTION, KIND_SERIES, KIND_STACK, KIND_EMPTY_TRUNK };

struct entry {
	uint64_t kind, hash; /* the key */
	struct cursor body;  /* at NULL until it is fetched, and if it is lost or damaged */
	uint32_t index;	     /* of its function, series or node */
	bool has_index;
};

struct V1Dictionary {
	struct tally_intern entries;
	uint32_t n_series;
	GPtrArray *selects; /* which hold the bodies */
	TallyTree *tree;
	struct series *series;
	bool *has_series;
	struct tally_label *labels;
	GStringChunk *text;
};

V1Dictionary *v1_dictionary_new(void)
{
	V1Dictionary *dictionary = g_new0(V1Dictionary, 1);

	tally_intern_init(&dictionary->entries, offsetof(struct entry, body), sizeof(struct entry));
	dictionary->selects = g_ptr_array_new_with_free_func((GDestroyNotify)ch_select_free);
	dictionary->tree = tally_tree_new();
	dictionary->text = g_string_chunk_new(4 * KIB);
	return dictionary;
}

void v1_dictionary_free(V1Dictionary *dictionary)
{
	tally_intern_clear(&dictionary->entries);
	g_ptr_array_unref(dictionary->selects);
	tally_tree_free(dictionary->tree);
	g_free(dictionary->series);
	g_free(dictionary->has_series);
	g_free(dictionary->labels);
	g_string_chunk_free(dictionary->text);
	g_free(dictionary);
}

static struct entry *entry_at(V1Dictionary *dictionary, uint32_t number)
{
	return tally_intern_row(&dictionary->entries, number);
}

/* A stack or trunk with the hash 0 is empty, and is not stored. */
static uint32_t want(V1Dictionary *dictionary, unsigned kind, uint64_t hash)
{
	uint32_t number = tally_intern_add(&dictionary->entries, &(struct entry){ kind, hash });

	entry_at(dictionary, number)->has_index |= !hash && kind >= KIND_STACK;
	return number;
}

uint32_t v1_dictionary_want_series(V1Dictionary *dictionary, uint64_t hash)
{
	struct entry *entry = entry_at(dictionary, want(dictionary, KIND_SERIES, hash));

	if (!entry->has_index)
		entry->index = dictionary->n_series++;
	entry->has_index = true;
	return entry->index;
}

uint32_t v1_dictionary_want_stack(V1Dictionary *dictionary, uint64_t hash)
{
	return want(dictionary, KIND_STACK, hash);
}

/* A deeper trunk has a higher kind, so a chain of them that goes down is no loop. */
static bool want_parts(V1Dictionary *dictionary, unsigned kind, struct cursor body)
{
	unsigned trunk_kind = cursor_u8(&body);

	if (trunk_kind < KIND_EMPTY_TRUNK || (kind != KIND_STACK && trunk_kind >= kind))
		return false;
	want(dictionary, trunk_kind, cursor_u64(&body));
	while (body.left)
		want(dictionary, KIND_FUNCTION, cursor_u64(&body));
	return !body.failed;
}

/* Fetches the entries from `first` on, which may want further ones. */
static bool fetch_from(V1Dictionary *dictionary, uint32_t first, ChClient *client, int64_t day_ns,
		       GError **error)
{
	ChSelect *select =
		ch_select_new("SELECT kind, id, any(body) FROM dictionary PREWHERE "
			      "period = %" PRId64 " AND (kind, id) IN wanted GROUP BY kind, id",
			      day_ns);
	GString *wanted = ch_select_list(select, "wanted", "a UInt8, b UInt64");

	g_ptr_array_add(dictionary->selects, select);
	for (uint32_t i = first; i < dictionary->entries.n_rows; i++) {
		const struct entry *entry = entry_at(dictionary, i);

		if (entry->hash || entry->kind < KIND_STACK) {
			row_number(wanted, entry->kind, 1);
			row_u64(wanted, entry->hash);
		}
	}
	if (wanted->len && !v1_select(client, select, error))
		return false;
	while (select->rows.left) {
		unsigned kind = cursor_u8(&select->rows);
		uint32_t number = want(dictionary, kind, cursor_u64(&select->rows));
		struct cursor body = row_read_bytes(&select->rows);

		if (kind < KIND_STACK || want_parts(dictionary, kind, body))
			entry_at(dictionary, number)->body = body;
	}
	return ch_select_check(select, error);
}

static uint32_t function_of(V1Dictionary *dictionary, uint64_t hash)
{
	struct entry *entry = entry_at(dictionary, want(dictionary, KIND_FUNCTION, hash));
	struct cursor body = entry->body;

	if (!entry->has_index) {
		struct tally_function function = { cursor_varint(&body), .source_file = "" };

		function.start = cursor_varint(&body);
		function.build_id = cursor_string(&body);
		function.file = cursor_string(&body);
		function.name = cursor_string(&body);
		entry->index = body.failed ? TALLY_ABSENT
					   : tally_tree_add_function(dictionary->tree, &function);
		entry->has_index = true;
	}
	return entry->index;
}

uint32_t v1_dictionary_node(V1Dictionary *dictionary, uint32_t stack)
{
	struct cursor body = entry_at(dictionary, stack)->body;

	if (!entry_at(dictionary, stack)->has_index) {
		unsigned trunk_kind = cursor_u8(&body);
		uint64_t trunk = cursor_u64(&body);
		uint32_t node = body.failed
					? TALLY_ABSENT
					: v1_dictionary_node(dictionary,
							     want(dictionary, trunk_kind, trunk));

		while (body.left && node != TALLY_ABSENT) {
			uint32_t function = function_of(dictionary, cursor_u64(&body));

			node = function == TALLY_ABSENT
				       ? TALLY_ABSENT
				       : tally_tree_add_node(dictionary->tree, node, function);
		}
		entry_at(dictionary, stack)->index = node;
		entry_at(dictionary, stack)->has_index = true;
	}
	return entry_at(dictionary, stack)->index;
}

bool v1_dictionary_has_series(const V1Dictionary *dictionary, uint32_t series)
{
	return dictionary->has_series[series];
}

bool v1_dictionary_fetch(V1Dictionary *dictionary, ChClient *client, int64_t day_ns,
			 struct load_block *block, GError **error)
{
	size_t unused;

	for (uint32_t first = 0, end; first < (end = dictionary->entries.n_rows); first = end)
		if (!fetch_from(dictionary, first, client, day_ns, error))
			return false;
	dictionary->series = g_new(struct series, dictionary->n_series);
	dictionary->has_series = g_new(bool, dictionary->n_series);
	dictionary->labels = g_new(struct tally_label, (size_t)dictionary->n_series * V1_LABELS);
	for (uint32_t i = 0; i < dictionary->entries.n_rows; i++) {
		struct entry entry = *entry_at(dictionary, i);

		if (entry.kind == KIND_STACK)
			v1_dictionary_node(dictionary, i);
		if (entry.kind != KIND_SERIES)
			continue;
		dictionary->series[entry.index] =
			v1_series(&entry.body, dictionary->text,
				  dictionary->labels + (size_t)entry.index * V1_LABELS);
		dictionary->has_series[entry.index] = !entry.body.failed;
	}
	block->series = dictionary->series;
	block->functions = tally_tree_functions(dictionary->tree, &unused);
	block->nodes = tally_tree_nodes(dictionary->tree, &unused);
	return true;
}
