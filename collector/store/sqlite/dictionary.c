#include "collector/store/sqlite/dictionary.h"

#include "collector/store/admission.h"
#include "collector/store/sqlite/pages.h"

/* The arrays are reserved whole, and take memory only as they fill. */
#define MAX_FUNCTIONS (1U << 20)
#define MAX_SERIES (1U << 20)
#define MAX_NODES HASH_INDEX_MAX_SIZE
#define LOOK_AHEAD 48
#define WANTED UINT32_MAX

/* A digest can have each of its batch's stacks three times: bare, and under either marker. */
G_STATIC_ASSERT(3 * (ADMISSION_MAX_BATCH_NODES + 1) < MAX_NODES);
G_STATIC_ASSERT(ADMISSION_MAX_BATCH_FUNCTIONS + TALLY_ENDINGS < MAX_FUNCTIONS);
G_STATIC_ASSERT(2 * ADMISSION_MAX_BATCH_SERIES < MAX_SERIES);
G_STATIC_ASSERT(MAX_NODES <= 1 << CELL_NODE_BITS && TALLY_MAX_CPUS < 1 << CELL_CPU_BITS);

Dictionary *dictionary_new(int64_t id, int64_t created_ns)
{
	Dictionary *dictionary = g_atomic_rc_box_new0(Dictionary);

	dictionary->id = id;
	dictionary->created_ns = created_ns;
	dictionary->functions = g_new(struct tally_function, MAX_FUNCTIONS);
	dictionary->series = g_new(struct series, MAX_SERIES);
	dictionary->nodes = pages_new0(MAX_NODES, sizeof(*dictionary->nodes));
	dictionary->extent = EXTENT_EMPTY;
	dictionary->text = g_string_chunk_new(64 * KIB);
	dictionary->label_text = g_hash_table_new(g_str_hash, g_str_equal);
	return dictionary;
}

Dictionary *dictionary_ref(Dictionary *dictionary)
{
	return g_atomic_rc_box_acquire(dictionary);
}

static void dictionary_clear(void *data)
{
	Dictionary *dictionary = data;

	dictionary_drop_index(dictionary);
	for (uint32_t i = 0; i < dictionary->extent.series; i++)
		g_free((void *)dictionary->series[i].labels.labels);
	g_hash_table_unref(dictionary->label_text);
	g_string_chunk_free(dictionary->text);
	g_free(dictionary->functions);
	g_free(dictionary->series);
	g_free(dictionary->nodes);
}

void dictionary_unref(Dictionary *dictionary)
{
	g_atomic_rc_box_release_full(dictionary, dictionary_clear);
}

static const char *keep(Dictionary *dictionary, const char *text)
{
	dictionary->text_bytes += strlen(text) + 1;
	return g_string_chunk_insert(dictionary->text, text);
}

/* For the text that many entries share. */
static const char *keep_once(Dictionary *dictionary, const char *text)
{
	dictionary->text_bytes += strlen(text) + 1;
	return g_string_chunk_insert_const(dictionary->text, text);
}

static void append_function(Dictionary *dictionary, const struct tally_function *function)
{
	dictionary->functions[dictionary->extent.functions++] = (struct tally_function){
		.kind = function->kind,
		.build_id = keep_once(dictionary, function->build_id),
		.file = keep_once(dictionary, function->file),
		.start = function->start,
		.name = keep(dictionary, function->name),
		.source_file = keep_once(dictionary, function->source_file),
		.start_line = function->start_line,
	};
}

static const char *keep_label_text(Dictionary *dictionary, const char *text)
{
	const char *kept = g_hash_table_lookup(dictionary->label_text, text);

	if (!kept) {
		kept = keep(dictionary, text);
		g_hash_table_add(dictionary->label_text, (char *)kept);
	}
	return kept;
}

static void append_series(Dictionary *dictionary, const struct series *series)
{
	const struct tally_label_set *set = &series->labels;
	struct tally_label *labels = g_new(struct tally_label, set->n_labels);

	for (size_t i = 0; i < set->n_labels; i++) {
		labels[i].name = keep_label_text(dictionary, set->labels[i].name);
		labels[i].value = keep_label_text(dictionary, set->labels[i].value);
	}
	dictionary->text_bytes += set->n_labels * sizeof(*labels);
	dictionary->series[dictionary->extent.series++] =
		(struct series){ keep_label_text(dictionary, series->event),
				 { labels, set->n_labels } };
}

bool dictionary_has_room(const Dictionary *dictionary, const Digest *digest)
{
	return dictionary->extent.functions + digest->n_functions <= MAX_FUNCTIONS &&
	       dictionary->extent.series + digest->n_series <= MAX_SERIES &&
	       dictionary->extent.nodes + digest->n_nodes <= MAX_NODES;
}

static uint32_t add_function(Dictionary *dictionary, const struct digest_function *function)
{
	uint32_t index = tally_intern_add(&dictionary->function_index, &function->hash);

	if (index == dictionary->extent.functions)
		append_function(dictionary, &function->function);
	return index;
}

/*
 * The number of each of the digest's nodes that a row has. A stack that is known takes one look-up
 * however deep it is: only a new one asks for its callers.
 */
static uint32_t *add_nodes(Dictionary *dictionary, const Digest *digest)
{
	struct hash_index *index = &dictionary->node_index;
	const struct digest_node *nodes = digest->nodes;
	uint32_t *numbers = g_new0(uint32_t, digest->n_nodes);
	g_autofree uint32_t *functions = g_new0(uint32_t, digest->n_functions); /* plus one */

	hash_index_reserve(index, index->size + digest->n_nodes);
	for (size_t i = 0; i < digest->n_rows; i++)
		numbers[digest->rows[i].node] = WANTED;
	for (size_t i = digest->n_nodes - 1; i > 0; i--) {
		if (i > LOOK_AHEAD)
			hash_index_prefetch(index, nodes[i - LOOK_AHEAD].hash);
		if (!numbers[i])
			continue;
		numbers[i] = hash_index_find(index, nodes[i].hash) ?: WANTED;
		if (numbers[i] == WANTED)
			numbers[nodes[i].parent] = WANTED;
	}
	numbers[0] = 0;
	for (size_t i = 1; i < digest->n_nodes; i++) {
		uint32_t *function = &functions[nodes[i].function];

		if (numbers[i] != WANTED)
			continue;
		numbers[i] = hash_index_add(index, nodes[i].hash);
		if (numbers[i] < dictionary->extent.nodes)
			continue;
		if (!*function)
			*function =
				1 + add_function(dictionary, &digest->functions[nodes[i].function]);
		dictionary->nodes[dictionary->extent.nodes++] =
			(struct tally_tree_node){ numbers[nodes[i].parent], *function - 1 };
	}
	return numbers;
}

void dictionary_add(Dictionary *dictionary, const Digest *digest, const struct numbered *numbered)
{
	uint64_t *series = numbered->series;
	g_autofree uint32_t *nodes = add_nodes(dictionary, digest);

	for (size_t i = 0; i < digest->n_series; i++) {
		series[i] = tally_intern_add(&dictionary->series_index, &digest->series[i].hash);
		if (series[i] == dictionary->extent.series)
			append_series(dictionary, &digest->series[i].series);
	}
	for (size_t i = 0; i < digest->n_rows; i++) {
		const struct digest_row *row = &digest->rows[i];

		numbered->cells[i] =
			(struct cell){ cell_key(series[row->series], nodes[row->node], row->cpu),
				       row->count, row->weight };
	}
}

static uint64_t hash_at(const struct tally_intern *index, uint32_t at)
{
	return *(const uint64_t *)tally_intern_row(index, at);
}

/* Gives the next index to `hash`, or to a stand-in if a damaged chunk has made it a repeat. */
static void index_next(struct tally_intern *index, uint64_t hash)
{
	for (uint32_t next = index->n_rows; tally_intern_add(index, &hash) != next;)
		hash = digest_node_hash(hash, next);
}

void dictionary_build_index(Dictionary *dictionary)
{
	struct tally_intern *functions = &dictionary->function_index;
	struct hash_index *nodes = &dictionary->node_index;

	tally_intern_init(functions, sizeof(uint64_t), sizeof(uint64_t));
	tally_intern_init(&dictionary->series_index, sizeof(uint64_t), sizeof(uint64_t));
	hash_index_init(nodes);
	hash_index_reserve(nodes, dictionary->extent.nodes);
	for (uint32_t i = 0; i < dictionary->extent.functions; i++)
		index_next(functions, digest_function_hash(&dictionary->functions[i]));
	for (uint32_t i = 0; i < dictionary->extent.series; i++)
		index_next(&dictionary->series_index, digest_series_hash(&dictionary->series[i]));
	for (uint32_t i = 1; i < dictionary->extent.nodes; i++) {
		uint64_t hash = digest_node_hash(nodes->hashes[dictionary->nodes[i].parent],
						 hash_at(functions, dictionary->nodes[i].function));

		while (hash_index_add(nodes, hash) != i)
			hash = digest_node_hash(hash, i);
	}
}

void dictionary_drop_index(Dictionary *dictionary)
{
	tally_intern_clear(&dictionary->function_index);
	tally_intern_clear(&dictionary->series_index);
	hash_index_clear(&dictionary->node_index);
}

static void end_section(GString *out, GString *section, int level)
{
	pack_section(out, section->str, section->len, level);
	g_string_truncate(section, 0);
}

/* Four sections: functions, series, how far back each node's parent is, and each one's function. */
void dictionary_pack(const Dictionary *dictionary, struct extent from, struct extent to, int level,
		     GString *out)
{
	g_autoptr(GString) section = g_string_new(NULL);

	for (uint32_t i = from.functions; i < to.functions; i++) {
		const struct tally_function *function = &dictionary->functions[i];

		tally_varint_append(section, function->kind);
		pack_string(section, function->build_id);
		pack_string(section, function->file);
		tally_varint_append(section, function->start);
		pack_string(section, function->name);
		pack_string(section, function->source_file);
		tally_varint_append(section, function->start_line);
	}
	end_section(out, section, level);
	for (uint32_t i = from.series; i < to.series; i++)
		series_pack(&dictionary->series[i], section);
	end_section(out, section, level);
	for (uint32_t i = from.nodes; i < to.nodes; i++)
		tally_varint_append(section, i - dictionary->nodes[i].parent);
	end_section(out, section, level);
	for (uint32_t i = from.nodes; i < to.nodes; i++)
		tally_varint_append(section, dictionary->nodes[i].function);
	end_section(out, section, level);
}

static bool unpack_functions(Dictionary *dictionary, struct cursor cursor)
{
	while (cursor.left && dictionary->extent.functions < MAX_FUNCTIONS) {
		struct tally_function function = { .kind = cursor_varint(&cursor) };

		function.build_id = cursor_string(&cursor);
		function.file = cursor_string(&cursor);
		function.start = cursor_varint(&cursor);
		function.name = cursor_string(&cursor);
		function.source_file = cursor_string(&cursor);
		function.start_line = cursor_varint(&cursor);
		append_function(dictionary, &function);
	}
	return !cursor.left && !cursor.failed;
}

static bool unpack_series(Dictionary *dictionary, struct cursor cursor)
{
	while (cursor.left && dictionary->extent.series < MAX_SERIES) {
		struct tally_label labels[TALLY_MAX_LABELS];
		struct series series = series_unpack(&cursor, labels);

		append_series(dictionary, &series);
	}
	return !cursor.left && !cursor.failed;
}

static bool unpack_nodes(Dictionary *dictionary, struct cursor parents, struct cursor functions)
{
	struct extent *extent = &dictionary->extent;

	while (parents.left && extent->nodes < MAX_NODES) {
		uint64_t back = unpack_small(&parents), function = unpack_small(&functions);

		if (!back || back > extent->nodes || function >= extent->functions)
			return false;
		dictionary->nodes[extent->nodes] =
			(struct tally_tree_node){ extent->nodes - back, function };
		extent->nodes++;
	}
	return !parents.left && !parents.failed && !functions.failed;
}

bool dictionary_unpack(Dictionary *dictionary, struct cursor chunk, bool stacks, GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);
	g_autoptr(GString) other = g_string_new(NULL);
	bool sound = stacks ? unpack_functions(dictionary, unpack_section(&chunk, buffer))
			    : unpack_skip_section(&chunk);

	sound = sound && unpack_series(dictionary, unpack_section(&chunk, buffer));
	if (sound && stacks) {
		struct cursor parents = unpack_section(&chunk, buffer);

		sound = unpack_nodes(dictionary, parents, unpack_section(&chunk, other));
	}
	return sound || unpack_fail(error, "dictionary");
}
