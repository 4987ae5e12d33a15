#include "collector/store/tombstone.h"

#include <stdlib.h>
#include <xxhash.h>

#include "collector/store/pack.h"

#define SOURCES_PER_DOCUMENT 10000 /* well within STORE_MAX_DOCUMENT_BYTES */
#define ZSTD_LEVEL 3
#define ANY_VALUE 0 /* that of a label of samples */

static void erased_source_clear(void *source)
{
	g_bytes_unref(((struct erased_source *)source)->labels);
}

static GArray *sources_new(void)
{
	GArray *sources = g_array_new(false, false, sizeof(struct erased_source));

	g_array_set_clear_func(sources, erased_source_clear);
	return sources;
}

Tombstone *tombstone_new(enum tombstone_cause cause, enum tombstone_state state)
{
	Tombstone *tombstone = g_new(Tombstone, 1);
	int64_t now_ns = tally_unix_ns();

	*tombstone = (Tombstone){ .cause = cause,
				  .state = state,
				  .made_ns = now_ns,
				  .changed_ns = now_ns,
				  .gap_from_ns = FOR_EVER_NS,
				  .sources = sources_new() };
	g_snprintf(tombstone->key, sizeof(tombstone->key), "%08x%08x", g_random_int(),
		   g_random_int());
	return tombstone;
}

void tombstone_free(Tombstone *tombstone)
{
	g_clear_pointer(&tombstone->sources, g_array_unref);
	g_free(tombstone);
}

uint64_t tombstone_hash(const char *text)
{
	return XXH3_64bits(text, strlen(text)) ?: 1;
}

static void pack_label(void *name, void *value, void *out)
{
	tally_varint_append(out, (uint32_t)tombstone_hash(name));
	tally_varint_append(out, value ? tombstone_hash(value) : ANY_VALUE);
}

/* `labels` has the hashes of each label's name and value, those of its samples first. */
struct erased_source erased_source_of(const Source *source)
{
	GString *labels = g_string_new(NULL);

	for (const char *const *name = source->sample_labels; *name; name++)
		pack_label((char *)*name, NULL, labels);
	g_hash_table_foreach(source->labels, pack_label, labels);
	return (struct erased_source){ .id = source->id,
				       .host = tombstone_hash(source->host),
				       .capture = tombstone_hash(source->capture),
				       .imported = source->imported,
				       .labels = g_string_free_to_bytes(labels) };
}

static struct cursor cursor_of(GBytes *bytes)
{
	return bytes ? cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes))
		     : cursor_over(NULL, 0);
}

/* The hash of the label's value, or ANY_VALUE where that is not known. */
static uint64_t value_of(const struct erased_source *source, const char *name)
{
	if (!source->labels)
		return g_str_equal(name, "host")      ? source->host
		       : g_str_equal(name, "capture") ? source->capture
						      : ANY_VALUE;
	for (struct cursor labels = cursor_of(source->labels); labels.left && !labels.failed;) {
		uint64_t name_hash = cursor_varint(&labels), value = cursor_varint(&labels);

		if (name_hash == (uint32_t)tombstone_hash(name))
			return value;
	}
	return tombstone_hash("");
}

static bool may_pass_term(const struct erased_source *source, const TallySelector *match,
			  size_t term)
{
	const char *name = tally_selector_labels(match)[term];
	uint64_t value = value_of(source, name);
	const char *required = tally_selector_required_value(match, term);

	if (value == tombstone_hash(""))
		return tally_selector_accepts(match, name, "");
	return value == ANY_VALUE || !required || value == tombstone_hash(required);
}

bool erased_source_may_match(const struct erased_source *source, const struct store_query *query)
{
	bool may = !query->captures || !source->capture;

	if (source->imported ? query->without_imports : query->only_imports)
		return false;
	for (size_t i = 0; !may && query->captures[i]; i++)
		may = tombstone_hash(query->captures[i]) == source->capture;
	for (size_t i = 0; may && tally_selector_labels(query->match)[i]; i++)
		may = may_pass_term(source, query->match, i);
	return may;
}

void tombstone_add(Tombstone *tombstone, const struct erased_source *source)
{
	g_array_append_vals(tombstone->sources, source, 1);
	tombstone->n_sources++;
	tombstone->gap_from_ns = MIN(tombstone->gap_from_ns, source->gap_from_ns);
	tombstone->gap_to_ns = MAX(tombstone->gap_to_ns, source->gap_to_ns);
	tombstone->to_ns = MAX(tombstone->to_ns,
			       source->to_ns == FOR_EVER_NS ? source->gap_to_ns : source->to_ns);
}

static int compare_ids(const void *left, const void *right)
{
	const struct erased_source *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

const struct erased_source *tombstone_find(const Tombstone *tombstone, uint64_t source_id)
{
	return bsearch(&(struct erased_source){ source_id }, tombstone->sources->data,
		       tombstone->sources->len, sizeof(struct erased_source), compare_ids);
}

static void pack_numbers(const uint64_t *numbers, size_t n_numbers, GString *out)
{
	for (size_t i = 0; i < n_numbers; i++)
		tally_varint_append(out, numbers[i]);
}

static GBytes *pack_head(const Tombstone *tombstone)
{
	const uint64_t numbers[] = { tombstone->cause,	     tombstone->state,
				     tombstone->made_ns,     tombstone->changed_ns,
				     tombstone->gap_from_ns, tombstone->gap_to_ns,
				     tombstone->to_ns,	     tombstone->n_sources };
	GString *out = g_string_new(NULL);

	pack_numbers(numbers, G_N_ELEMENTS(numbers), out);
	return g_string_free_to_bytes(out);
}

Tombstone *tombstone_unpack(const struct store_document *document, GError **error)
{
	struct cursor bytes = cursor_of(document->body);
	g_autoptr(Tombstone) tombstone = g_new0(Tombstone, 1);

	g_strlcpy(tombstone->key, document->key, sizeof(tombstone->key));
	tombstone->cause = cursor_varint(&bytes);
	tombstone->state = cursor_varint(&bytes);
	tombstone->made_ns = cursor_varint(&bytes);
	tombstone->changed_ns = cursor_varint(&bytes);
	tombstone->gap_from_ns = cursor_varint(&bytes);
	tombstone->gap_to_ns = cursor_varint(&bytes);
	tombstone->to_ns = cursor_varint(&bytes);
	tombstone->n_sources = cursor_varint(&bytes);
	if (bytes.failed || !tombstone->n_sources) {
		unpack_fail(error, "tombstone");
		return NULL;
	}
	return g_steal_pointer(&tombstone);
}

static GBytes *pack_sources(const GArray *sources, size_t first)
{
	g_autoptr(GString) plain = g_string_new(NULL);
	GString *out = g_string_new(NULL);

	for (size_t i = first; i < MIN(first + SOURCES_PER_DOCUMENT, sources->len); i++) {
		const struct erased_source *source =
			&g_array_index(sources, struct erased_source, i);
		struct cursor labels = cursor_of(source->labels);
		const uint64_t numbers[] = { source->id,	  source->from_ns,   source->to_ns,
					     source->gap_from_ns, source->gap_to_ns, source->host,
					     source->capture,	  source->imported,  labels.left };

		pack_numbers(numbers, G_N_ELEMENTS(numbers), plain);
		g_string_append_len(plain, (const char *)labels.at, labels.left);
	}
	pack_section(out, plain->str, plain->len, ZSTD_LEVEL);
	return g_string_free_to_bytes(out);
}

static bool unpack_sources(void *sources, const struct store_document *document, GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);
	struct cursor packed = cursor_of(document->body), bytes = unpack_section(&packed, buffer);

	while (bytes.left && !bytes.failed) {
		struct erased_source source = { cursor_varint(&bytes) };
		const void *labels;
		size_t size;

		source.from_ns = cursor_varint(&bytes);
		source.to_ns = cursor_varint(&bytes);
		source.gap_from_ns = cursor_varint(&bytes);
		source.gap_to_ns = cursor_varint(&bytes);
		source.host = cursor_varint(&bytes);
		source.capture = cursor_varint(&bytes);
		source.imported = cursor_varint(&bytes);
		size = cursor_varint(&bytes);
		labels = cursor_take(&bytes, size);
		source.labels = size && !bytes.failed ? g_bytes_new(labels, size) : NULL;
		g_array_append_val((GArray *)sources, source);
	}
	return !bytes.failed || unpack_fail(error, "tombstone");
}

bool tombstone_read_sources(Tombstone *tombstone, Store *store, GError **error)
{
	g_autofree char *prefix = g_strconcat(tombstone->key, "/", NULL);

	tombstone->sources = sources_new();
	return store_documents(store, TOMBSTONE_SOURCES_KIND, prefix, unpack_sources,
			       tombstone->sources, error);
}

static void document_clear(void *data)
{
	struct store_document *document = data;

	g_free((char *)document->key);
	g_bytes_unref(document->body);
}

/* Writes all of the tombstone's documents, or with `remove` makes them expire. */
static bool put_documents(const Tombstone *tombstone, bool remove, Store *store, GError **error)
{
	g_autoptr(GArray) documents = g_array_new(false, false, sizeof(struct store_document));
	struct store_document head = { TOMBSTONE_KIND, g_strdup(tombstone->key),
				       pack_head(tombstone), remove };

	g_array_set_clear_func(documents, document_clear);
	for (size_t first = 0; first < tombstone->n_sources; first += SOURCES_PER_DOCUMENT) {
		struct store_document part = { TOMBSTONE_SOURCES_KIND,
					       g_strdup_printf("%s/%012zu", tombstone->key, first),
					       remove ? g_bytes_new(NULL, 0)
						      : pack_sources(tombstone->sources, first),
					       remove };

		g_array_append_val(documents, part);
	}
	g_array_append_val(documents, head);
	return store_put_documents(store, (const void *)documents->data, documents->len, error);
}

bool tombstone_save(Tombstone *tombstone, Store *store, GError **error)
{
	g_array_sort(tombstone->sources, compare_ids);
	return put_documents(tombstone, false, store, error);
}

bool tombstone_remove(const Tombstone *tombstone, Store *store, GError **error)
{
	return put_documents(tombstone, true, store, error);
}

bool tombstone_save_state(const Tombstone *tombstone, enum tombstone_state state, Store *store,
			  GError **error)
{
	Tombstone changed = *tombstone;
	g_autoptr(GBytes) body = NULL;

	changed.state = state;
	changed.changed_ns = tally_unix_ns();
	body = pack_head(&changed);
	return store_put_documents(
		store, &(struct store_document){ TOMBSTONE_KIND, tombstone->key, body }, 1, error);
}
