#include "collector/store/source.h"

#include <stdlib.h>
#include <xxhash.h>

#include "collector/store/pack.h"

#define HEX_ID_BYTES (2 * TALLY_ID_BYTES + 1)
#define PUSHED "pushed"

static const char *hex_id(char text[static HEX_ID_BYTES], ProtobufCBinaryData id)
{
	for (size_t i = 0; i < 2 * id.len; i++)
		text[i] = "0123456789abcdef"[id.data[i / 2] >> (i % 2 ? 0 : 4) & 15];
	text[2 * id.len] = '\0';
	return text;
}

static int compare_labels(const void *a, const void *b)
{
	return strcmp(((const struct tally_label *)a)->name, ((const struct tally_label *)b)->name);
}

/* It takes the source's own labels from `labels`, which it sorts. */
static GBytes *pack_identity(const Source *source, struct tally_label *labels, size_t n_labels)
{
	GString *out = g_string_sized_new(256);

	pack_string(out, source->agent);
	pack_string(out, source->run);
	pack_string(out, source->host);
	pack_string(out, source->capture);
	pack_string(out, source->pushed ? PUSHED : source->imported ? "imported" : "");
	for (const char *const *name = source->sample_labels; *name; name++)
		pack_string(out, *name);
	pack_string(out, "");
	qsort(labels, n_labels, sizeof(*labels), compare_labels);
	for (size_t i = 0; i < n_labels; i++) {
		pack_string(out, labels[i].name);
		pack_string(out, labels[i].value);
	}
	return g_string_free_to_bytes(out);
}

GBytes *source_identity_of_batch(const TallyBatch *batch)
{
	const Tally__Batch *message = batch->message;
	struct tally_label labels[TALLY_MAX_LABELS];
	char agent[HEX_ID_BYTES], run[HEX_ID_BYTES];
	const Source source = { .agent = hex_id(agent, message->agent_id),
				.run = hex_id(run, message->run_id),
				.host = tally_str(message->host),
				.capture = tally_str(message->capture),
				.sample_labels = batch->sample_labels,
				.imported = message->imported,
				.pushed = message->pushed };

	for (size_t i = 0; i < message->n_labels; i++)
		labels[i] = (struct tally_label){ tally_str(message->labels[i]->name),
						  tally_str(message->labels[i]->value) };
	return pack_identity(&source, labels, message->n_labels);
}

GBytes *source_identity_of(const Source *source)
{
	g_autofree struct tally_label *labels =
		g_new(struct tally_label, g_hash_table_size(source->labels));
	size_t n_labels = 0;
	GHashTableIter each;
	void *name, *value;

	g_hash_table_iter_init(&each, source->labels);
	while (g_hash_table_iter_next(&each, &name, &value))
		if (!tally_label_is_builtin(name))
			labels[n_labels++] = (struct tally_label){ name, value };
	return pack_identity(source, labels, n_labels);
}

uint64_t source_id(GBytes *identity)
{
	return XXH3_64bits(g_bytes_get_data(identity, NULL), g_bytes_get_size(identity));
}

uint64_t source_id_of(const Source *source)
{
	g_autoptr(GBytes) identity = source_identity_of(source);

	return source_id(identity);
}

static const char *set_label(Source *source, const char *name, const char *value)
{
	g_hash_table_insert(source->labels, (char *)name, (char *)value);
	return value;
}

static const char *const *read_names(struct cursor *cursor)
{
	GPtrArray *names = g_ptr_array_sized_new(16);

	for (const char *name; *(name = cursor_string(cursor));)
		g_ptr_array_add(names, (char *)name);
	g_ptr_array_add(names, NULL);
	return (const char *const *)g_ptr_array_free(names, false);
}

Source *source_new(const void *identity, size_t size, GError **error)
{
	g_autoptr(Source) source = g_malloc0(sizeof(*source) + size);
	struct cursor cursor = cursor_over(source + 1, size);
	const char *origin;

	if (size)
		memcpy(source + 1, identity, size);
	source->id = XXH3_64bits(identity, size);
	g_snprintf(source->id_text, sizeof(source->id_text), "%" G_GINT64_MODIFIER "x", source->id);
	source->labels = g_hash_table_new(g_str_hash, g_str_equal);
	source->agent = set_label(source, "agent", cursor_string(&cursor));
	source->run = cursor_string(&cursor);
	source->host = set_label(source, "host", cursor_string(&cursor));
	source->capture = set_label(source, "capture", cursor_string(&cursor));
	origin = cursor_string(&cursor);
	source->imported = *origin;
	source->pushed = g_str_equal(origin, PUSHED);
	source->sample_labels = read_names(&cursor);
	while (cursor.left) {
		const char *name = cursor_string(&cursor);

		set_label(source, name, cursor_string(&cursor));
	}
	if (cursor.failed) {
		unpack_fail(error, "source");
		return NULL;
	}
	return g_steal_pointer(&source);
}

void source_free(Source *source)
{
	g_hash_table_unref(source->labels);
	g_free((void *)source->sample_labels);
	g_free(source);
}

static bool is_hex_id(const char *text)
{
	return strlen(text) == HEX_ID_BYTES - 1 && !text[strspn(text, "0123456789abcdef")];
}

bool source_is_valid(const Source *source)
{
	return is_hex_id(source->agent) && is_hex_id(source->run) &&
	       tally_capture_name_check(source->capture, NULL) &&
	       g_strv_length((char **)source->sample_labels) <= TALLY_MAX_LABELS + 1;
}

bool source_is_selected(const Source *source, const struct store_query *query)
{
	return (!query->captures || g_strv_contains(query->captures, source->capture)) &&
	       !(source->imported ? query->without_imports : query->only_imports) &&
	       (!query->keeps_source || query->keeps_source(query->keeps_context, source->id)) &&
	       tally_selector_matches_source(query->match, source->labels, source->sample_labels);
}

const char *source_label(const Source *source, const char *name)
{
	const char *value = g_hash_table_lookup(source->labels, name);

	return value ? value : g_str_equal(name, SOURCE_ID_LABEL) ? source->id_text : "";
}
