#include "collector/store/clickhouse/dictionary.h"

#include "collector/store/backend.h"

#define WRITTEN_SLOTS (1 << 22)
/* A trunk's depth is a multiple of the short step, and past the long step, of that. */
#define SHORT_STEP 8
#define LONG_STEP 64

/* Each depth of trunk is a kind, so that a round of look-ups reads one range of keys. */
enum {
	KIND_FUNCTION,
	KIND_SERIES,
	KIND_STACK,
	KIND_TRUNK, /* plus its depth over SHORT_STEP; the empty one is not stored */
	KINDS = KIND_TRUNK + TALLY_MAX_STACK_DEPTH / SHORT_STEP + 1
};

struct ChWords {
	ChClient *client;
	unsigned outages;  /* the client's, when `written` was last emptied */
	uint64_t *written; /* mapped directly: a collision only costs writing an entry again */
	GString *rows, *body;
	int64_t day_ns;
};

ChWords *ch_words_new(ChClient *client)
{
	ChWords *words = g_new0(ChWords, 1);

	words->client = client;
	words->written = g_new0(uint64_t, WRITTEN_SLOTS);
	words->rows = g_string_new(NULL);
	words->body = g_string_new(NULL);
	return words;
}

void ch_words_free(ChWords *words)
{
	g_free(words->written);
	g_string_free(words->rows, true);
	g_string_free(words->body, true);
	g_free(words);
}

static void forget(ChWords *words)
{
	words->outages = ch_client_outages(words->client);
	g_free(words->written);
	words->written = g_new0(uint64_t, WRITTEN_SLOTS);
}

static bool is_new(ChWords *words, unsigned kind, uint64_t hash)
{
	uint64_t key = digest_node_hash(hash, words->day_ns + kind);
	uint64_t *slot = &words->written[key % WRITTEN_SLOTS];
	bool known = *slot == key;

	*slot = key;
	return !known;
}

static void end_entry(ChWords *words, unsigned kind, uint64_t hash)
{
	row_number(words->rows, TOP_TIER, 1);
	row_u64(words->rows, words->day_ns);
	row_number(words->rows, kind, 1);
	row_u64(words->rows, hash);
	row_bytes(words->rows, words->body->str, words->body->len);
	g_string_truncate(words->body, 0);
}

static void add_function(ChWords *words, const struct digest_function *entry)
{
	if (!is_new(words, KIND_FUNCTION, entry->hash))
		return;
	tally_varint_append(words->body, entry->function.kind);
	tally_varint_append(words->body, entry->function.start);
	pack_string(words->body, entry->function.build_id);
	pack_string(words->body, entry->function.file);
	pack_string(words->body, entry->function.name);
	pack_string(words->body, entry->function.source_file);
	tally_varint_append(words->body, entry->function.start_line);
	end_entry(words, KIND_FUNCTION, entry->hash);
}

static void add_series(ChWords *words, const struct digest_series *entry)
{
	if (!is_new(words, KIND_SERIES, entry->hash))
		return;
	series_pack(&entry->series, words->body);
	end_entry(words, KIND_SERIES, entry->hash);
}

/* The body is the trunk's kind and hash, then the functions above it, outermost first. */
static void add_stack(ChWords *words, const Digest *digest, uint32_t node)
{
	unsigned kind = KIND_STACK, depth = 0;

	while (node && is_new(words, kind, digest->nodes[node].hash)) {
		uint64_t hash = digest->nodes[node].hash, functions[LONG_STEP];

		for (uint32_t at = kind == KIND_STACK ? node : 0; at; at = digest->nodes[at].parent)
			depth++;

		unsigned n_functions =
			(depth - 1) % (depth > LONG_STEP ? LONG_STEP : SHORT_STEP) + 1;
		for (unsigned i = n_functions; i--; node = digest->nodes[node].parent) {
			add_function(words, &digest->functions[digest->nodes[node].function]);
			functions[i] = digest->functions[digest->nodes[node].function].hash;
		}
		depth -= n_functions;
		row_number(words->body, KIND_TRUNK + depth / SHORT_STEP, 1);
		row_u64(words->body, digest->nodes[node].hash);
		g_string_append_len(words->body, (char *)functions, n_functions * sizeof(hash));
		end_entry(words, kind, hash);
		kind = KIND_TRUNK + depth / SHORT_STEP;
	}
}

void ch_words_add(ChWords *words, const Digest *digest, int64_t ns)
{
	if (words->outages != ch_client_outages(words->client))
		forget(words);
	words->day_ns = align_down(ns, CH_DAY_NS);
	for (size_t i = 0; i < digest->n_series; i++)
		add_series(words, &digest->series[i]);
	for (size_t i = 0; i < digest->n_rows; i++)
		add_stack(words, digest, digest->rows[i].node);
}

bool ch_words_insert(ChWords *words, const struct store_query *limits, GError **error)
{
	g_autoptr(GString) rows = words->rows;

	words->rows = g_string_new(NULL);
	if (ch_insert(words->client, limits, "dictionary_v2", rows, error))
		return true;
	forget(words);
	return false;
}

struct entry {
	uint64_t hash;
	const uint8_t *body;
	uint32_t size;
	uint32_t in_tree; /* its node or function, plus one */
};

struct ChDictionaryReader {
	ChClient *client;
	const struct store_query *query;
	struct tally_intern entries[KINDS];
	uint32_t n_fetched[KINDS];
	GPtrArray *selects; /* which hold the bodies */
	size_t bytes;
};

ChDictionaryReader *ch_dictionary_reader_new(ChClient *client, const struct store_query *query)
{
	ChDictionaryReader *dictionary = g_new0(ChDictionaryReader, 1);

	dictionary->client = client;
	dictionary->query = query;
	dictionary->selects = g_ptr_array_new_with_free_func((GDestroyNotify)ch_select_free);
	for (unsigned kind = 0; kind < KINDS; kind++)
		tally_intern_init(&dictionary->entries[kind], sizeof(uint64_t),
				  sizeof(struct entry));
	return dictionary;
}

void ch_dictionary_reader_free(ChDictionaryReader *dictionary)
{
	for (unsigned kind = 0; kind < KINDS; kind++)
		tally_intern_clear(&dictionary->entries[kind]);
	g_ptr_array_unref(dictionary->selects);
	g_free(dictionary);
}

static void want(ChDictionaryReader *dictionary, unsigned kind, uint64_t hash)
{
	if (hash)
		tally_intern_add(&dictionary->entries[kind], &hash);
}

void ch_dictionary_reader_want_stack(ChDictionaryReader *dictionary, uint64_t hash)
{
	want(dictionary, KIND_STACK, hash);
}

void ch_dictionary_reader_want_series(ChDictionaryReader *dictionary, uint64_t hash)
{
	want(dictionary, KIND_SERIES, hash);
}

static struct entry *find(const ChDictionaryReader *dictionary, unsigned kind, uint64_t hash)
{
	uint32_t index = tally_intern_find(&dictionary->entries[kind], &hash);

	return index == TALLY_ABSENT ? NULL : tally_intern_row(&dictionary->entries[kind], index);
}

/* A trunk is always shallower than what stands on it, so no chain of them is a loop. */
static bool want_parts(ChDictionaryReader *dictionary, unsigned kind, struct cursor body)
{
	unsigned trunk_kind = cursor_u8(&body);
	uint64_t trunk = cursor_u64(&body);

	if (trunk_kind < KIND_TRUNK + !!trunk || trunk_kind >= (kind == KIND_STACK ? KINDS : kind))
		return false;
	want(dictionary, trunk_kind, trunk);
	while (body.left) {
		uint64_t function = cursor_u64(&body);

		if (!function)
			return false;
		want(dictionary, KIND_FUNCTION, function);
	}
	return !body.failed;
}

static bool fetch_kind(ChDictionaryReader *dictionary, unsigned kind, size_t other_bytes,
		       GError **error)
{
	const struct tally_intern *entries = &dictionary->entries[kind];
	uint32_t *n_fetched = &dictionary->n_fetched[kind];

	if (*n_fetched == entries->n_rows)
		return true;

	ChSelect *select = ch_select_new(
		"SELECT id, any(body) FROM dictionary_v2 PREWHERE kind = %u AND id IN wanted AND "
		"period >= %" PRId64 " AND period < %" PRId64 " GROUP BY id",
		kind, align_down(dictionary->query->from_ns, CH_DAY_NS), dictionary->query->to_ns);
	GString *wanted = ch_select_list(select, "wanted", "id UInt64");

	g_ptr_array_add(dictionary->selects, select);
	for (uint32_t i = *n_fetched; i < entries->n_rows; i++)
		row_u64(wanted, ((struct entry *)tally_intern_row(entries, i))->hash);
	if (!ch_select_run(select, dictionary->client, dictionary->query, error))
		return false;
	for (; select->rows.left; ++*n_fetched) {
		struct entry *entry = find(dictionary, kind, cursor_u64(&select->rows));
		struct cursor body = row_read_bytes(&select->rows);

		if (!entry || (kind >= KIND_STACK && !want_parts(dictionary, kind, body)))
			return unpack_fail(error, "dictionary");
		entry->body = body.at;
		entry->size = body.left;
	}
	if (*n_fetched != entries->n_rows)
		return tally_fail(error, TALLY_ERROR_DAMAGED,
				  "ClickHouse lacks stacks or labels that its samples refer to\n"
				  "  a shard has lost data: restore it, or ask for another range");
	dictionary->bytes += select->result->len + wanted->len + tally_intern_bytes(entries);
	return ch_select_check(select, error) &&
	       store_query_check(dictionary->query, dictionary->bytes + other_bytes, error);
}

bool ch_dictionary_reader_fetch(ChDictionaryReader *dictionary, size_t other_bytes, GError **error)
{
	bool fetched = fetch_kind(dictionary, KIND_STACK, other_bytes, error);

	for (unsigned kind = KINDS; fetched && kind--;)
		fetched = fetch_kind(dictionary, kind, other_bytes, error);
	return fetched;
}

static uint32_t function_in(ChDictionaryReader *dictionary, uint64_t hash, TallyTree *tree)
{
	struct entry *entry = find(dictionary, KIND_FUNCTION, hash);

	if (!entry->in_tree) {
		struct cursor body = cursor_over(entry->body, entry->size);
		struct tally_function function = { 0 };

		function.kind = cursor_varint(&body);
		function.start = cursor_varint(&body);
		function.build_id = cursor_string(&body);
		function.file = cursor_string(&body);
		function.name = cursor_string(&body);
		function.source_file = cursor_string(&body);
		function.start_line = cursor_varint(&body);
		entry->in_tree = tally_tree_add_function(tree, &function) + 1;
	}
	return entry->in_tree - 1;
}

static uint32_t node_in(ChDictionaryReader *dictionary, unsigned kind, uint64_t hash,
			TallyTree *tree)
{
	if (!hash)
		return 0;

	struct entry *entry = find(dictionary, kind, hash);
	if (!entry->in_tree) {
		struct cursor body = cursor_over(entry->body, entry->size);
		unsigned trunk_kind = cursor_u8(&body);
		uint32_t node = node_in(dictionary, trunk_kind, cursor_u64(&body), tree);

		while (body.left)
			node = tally_tree_add_node(
				tree, node, function_in(dictionary, cursor_u64(&body), tree));
		entry->in_tree = node + 1;
	}
	return entry->in_tree - 1;
}

uint32_t ch_dictionary_reader_node(ChDictionaryReader *dictionary, uint64_t hash, TallyTree *tree)
{
	return node_in(dictionary, KIND_STACK, hash, tree);
}

struct series ch_dictionary_reader_series(const ChDictionaryReader *dictionary, uint64_t hash,
					  struct tally_label labels[static TALLY_MAX_LABELS])
{
	const struct entry *entry = find(dictionary, KIND_SERIES, hash);
	struct cursor body = cursor_over(entry ? entry->body : NULL, entry ? entry->size : 0);

	return series_unpack(&body, labels);
}
