#include "collector/store/clickhouse/dictionary.h"

#include "collector/store/backend.h"
#include "collector/store/clickhouse/verified.h"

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

struct ChDictionaryWriter {
	ChClient *client;
	unsigned doubts;   /* see count_doubts(), when `written` was last emptied */
	uint64_t *written; /* mapped directly: a collision only costs writing an entry again */
	GString *rows, *body;
	int64_t day_ns;
};

ChDictionaryWriter *ch_dictionary_writer_new(ChClient *client)
{
	ChDictionaryWriter *writer = g_new0(ChDictionaryWriter, 1);

	writer->client = client;
	writer->written = g_new0(uint64_t, WRITTEN_SLOTS);
	writer->rows = g_string_new(NULL);
	writer->body = g_string_new(NULL);
	return writer;
}

void ch_dictionary_writer_free(ChDictionaryWriter *writer)
{
	g_free(writer->written);
	g_string_free(writer->rows, true);
	g_string_free(writer->body, true);
	g_free(writer);
}

/* Grows whenever what was written may be gone. */
static unsigned count_doubts(const ChClient *client)
{
	return ch_client_outages(client) + ch_faults_losses(ch_client_faults(client));
}

static void forget(ChDictionaryWriter *writer)
{
	writer->doubts = count_doubts(writer->client);
	g_free(writer->written);
	writer->written = g_new0(uint64_t, WRITTEN_SLOTS);
}

static bool is_new(ChDictionaryWriter *writer, unsigned kind, uint64_t hash)
{
	uint64_t key = digest_node_hash(hash, writer->day_ns + kind);
	uint64_t *slot = &writer->written[key % WRITTEN_SLOTS];
	bool known = *slot == key;

	*slot = key;
	return !known;
}

static void end_entry(ChDictionaryWriter *writer, unsigned kind, uint64_t hash)
{
	size_t start = writer->rows->len;

	row_number(writer->rows, TOP_TIER, 1);
	row_u64(writer->rows, writer->day_ns);
	row_number(writer->rows, kind, 1);
	row_u64(writer->rows, hash);
	row_bytes(writer->rows, writer->body->str, writer->body->len);
	ch_verified_end(writer->rows, start);
	g_string_truncate(writer->body, 0);
}

static void add_function(ChDictionaryWriter *writer, const struct digest_function *entry)
{
	if (!is_new(writer, KIND_FUNCTION, entry->hash))
		return;
	tally_varint_append(writer->body, entry->function.kind);
	tally_varint_append(writer->body, entry->function.start);
	pack_string(writer->body, entry->function.build_id);
	pack_string(writer->body, entry->function.file);
	pack_string(writer->body, entry->function.name);
	pack_string(writer->body, entry->function.source_file);
	tally_varint_append(writer->body, entry->function.start_line);
	end_entry(writer, KIND_FUNCTION, entry->hash);
}

static void add_series(ChDictionaryWriter *writer, const struct digest_series *entry)
{
	if (!is_new(writer, KIND_SERIES, entry->hash))
		return;
	series_pack(&entry->series, writer->body);
	end_entry(writer, KIND_SERIES, entry->hash);
}

/* The body is the trunk's kind and hash, then the functions above it, outermost first. */
static void add_stack(ChDictionaryWriter *writer, const Digest *digest, uint32_t node)
{
	unsigned kind = KIND_STACK, depth = 0;

	while (node && is_new(writer, kind, digest->nodes[node].hash)) {
		uint64_t hash = digest->nodes[node].hash, functions[LONG_STEP];

		for (uint32_t at = kind == KIND_STACK ? node : 0; at; at = digest->nodes[at].parent)
			depth++;

		unsigned n_functions =
			(depth - 1) % (depth > LONG_STEP ? LONG_STEP : SHORT_STEP) + 1;
		for (unsigned i = n_functions; i--; node = digest->nodes[node].parent) {
			add_function(writer, &digest->functions[digest->nodes[node].function]);
			functions[i] = digest->functions[digest->nodes[node].function].hash;
		}
		depth -= n_functions;
		row_number(writer->body, KIND_TRUNK + depth / SHORT_STEP, 1);
		row_u64(writer->body, digest->nodes[node].hash);
		g_string_append_len(writer->body, (char *)functions, n_functions * sizeof(hash));
		end_entry(writer, kind, hash);
		kind = KIND_TRUNK + depth / SHORT_STEP;
	}
}

void ch_dictionary_writer_add(ChDictionaryWriter *writer, const Digest *digest, int64_t ns)
{
	if (writer->doubts != count_doubts(writer->client))
		forget(writer);
	writer->day_ns = align_down(ns, DAY_NS);
	for (size_t i = 0; i < digest->n_series; i++)
		add_series(writer, &digest->series[i]);
	for (size_t i = 0; i < digest->n_rows; i++)
		add_stack(writer, digest, digest->rows[i].node);
}

bool ch_dictionary_writer_insert(ChDictionaryWriter *writer, const struct store_query *limits,
				 GError **error)
{
	g_autoptr(GString) rows = writer->rows;

	writer->rows = g_string_new(NULL);
	if (ch_insert(writer->client, limits, "dictionary_v2", rows, error))
		return true;
	forget(writer);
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
	size_t bytes, n_lacking;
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

/* Fetches the new entries that have no body yet, and counts those still without. */
static bool fetch_copies(ChDictionaryReader *dictionary, unsigned kind, bool all_copies,
			 size_t *n_lacking, GError **error)
{
	const struct tally_intern *entries = &dictionary->entries[kind];
	ChSelect *select = ch_verified_select("dictionary_v2");
	GString *wanted = ch_select_list(select, "wanted", "id UInt64");
	int64_t first_day_ns = align_down(dictionary->query->from_ns, DAY_NS);
	struct cursor row;

	g_ptr_array_add(dictionary->selects, select);
	ch_select_add(select,
		      "PREWHERE kind = %u AND id IN wanted AND period >= %" PRId64
		      " AND period < %" PRId64 " WHERE " CH_READABLE "%s",
		      kind, first_day_ns, dictionary->query->to_ns,
		      all_copies ? "" : " LIMIT 1 BY id");
	for (uint32_t i = dictionary->n_fetched[kind]; i < entries->n_rows; i++) {
		const struct entry *entry = tally_intern_row(entries, i);

		if (!entry->body)
			row_u64(wanted, entry->hash);
	}
	*n_lacking = wanted->len / sizeof(uint64_t);
	if (!ch_select_run(select, dictionary->client, dictionary->query, error))
		return false;
	while (ch_verified_next(select, &row)) {
		cursor_take(&row, 1 + 8 + 1); /* the tier, the period and the kind */

		struct entry *entry = find(dictionary, kind, cursor_u64(&row));
		struct cursor body = row_read_bytes(&row);
		if (!entry || entry->body ||
		    (kind >= KIND_STACK && !want_parts(dictionary, kind, body)))
			continue;
		entry->body = body.at;
		entry->size = body.left;
		--*n_lacking;
	}
	dictionary->bytes += select->result->len + wanted->len;
	return ch_select_check(select, error);
}

static bool fetch_kind(ChDictionaryReader *dictionary, unsigned kind, size_t other_bytes,
		       GError **error)
{
	size_t n_lacking, bytes = other_bytes;

	if (dictionary->n_fetched[kind] == dictionary->entries[kind].n_rows)
		return true;
	/* Where the first copy is damaged, another day's may do. */
	if (!fetch_copies(dictionary, kind, false, &n_lacking, error) ||
	    (n_lacking && !fetch_copies(dictionary, kind, true, &n_lacking, error)))
		return false;
	dictionary->n_fetched[kind] = dictionary->entries[kind].n_rows;
	dictionary->n_lacking += n_lacking;
	for (unsigned i = 0; i < KINDS; i++)
		bytes += tally_intern_bytes(&dictionary->entries[i]);
	return store_query_check(dictionary->query, dictionary->bytes + bytes, error);
}

bool ch_dictionary_reader_fetch(ChDictionaryReader *dictionary, size_t other_bytes, GError **error)
{
	bool fetched = fetch_kind(dictionary, KIND_STACK, other_bytes, error);

	for (unsigned kind = KINDS; fetched && kind--;)
		fetched = fetch_kind(dictionary, kind, other_bytes, error);
	return fetched;
}

static bool lacks(const ChDictionaryReader *dictionary, unsigned kind, uint64_t hash)
{
	const struct entry *entry =
		hash && dictionary->n_lacking ? find(dictionary, kind, hash) : NULL;

	if (!entry || !entry->body || kind < KIND_STACK)
		return entry && !entry->body;

	struct cursor body = cursor_over(entry->body, entry->size);
	unsigned trunk_kind = cursor_u8(&body);
	bool lacking = lacks(dictionary, trunk_kind, cursor_u64(&body));

	while (!lacking && body.left)
		lacking = lacks(dictionary, KIND_FUNCTION, cursor_u64(&body));
	return lacking;
}

bool ch_dictionary_reader_lacks_stack(const ChDictionaryReader *dictionary, uint64_t hash)
{
	return lacks(dictionary, KIND_STACK, hash);
}

bool ch_dictionary_reader_lacks_series(const ChDictionaryReader *dictionary, uint64_t hash)
{
	return lacks(dictionary, KIND_SERIES, hash);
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
