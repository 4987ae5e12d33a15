#include "collector/store/source.h"

#include <stdlib.h>
#include <xxhash.h>

#include "collector/store/pack.h"

static void append_text(GString *out, ProtobufCBinaryData text)
{
	g_string_append_len(out, tally_str(text), text.len + 1);
}

static void append_hex(GString *out, ProtobufCBinaryData id)
{
	for (size_t i = 0; i < 2 * id.len; i++)
		g_string_append_c(out, "0123456789abcdef"[id.data[i / 2] >> (i % 2 ? 0 : 4) & 15]);
	g_string_append_c(out, '\0');
}

static int compare_labels(const void *a, const void *b)
{
	return strcmp(tally_str((*(Tally__Label *const *)a)->name),
		      tally_str((*(Tally__Label *const *)b)->name));
}

GBytes *source_identity(const Tally__Batch *message)
{
	GString *out = g_string_sized_new(128);
	Tally__Label *labels[TALLY_MAX_LABELS];

	append_hex(out, message->agent_id);
	append_hex(out, message->run_id);
	append_text(out, message->host);
	append_text(out, message->capture);
	for (size_t i = 0; i < message->n_labels; i++)
		labels[i] = message->labels[i];
	qsort(labels, message->n_labels, sizeof(*labels), compare_labels);
	for (size_t i = 0; i < message->n_labels; i++) {
		append_text(out, labels[i]->name);
		append_text(out, labels[i]->value);
	}
	return g_string_free_to_bytes(out);
}

uint64_t source_id(GBytes *identity)
{
	return XXH3_64bits(g_bytes_get_data(identity, NULL), g_bytes_get_size(identity));
}

static const char *set_label(Source *source, const char *name, const char *value)
{
	g_hash_table_insert(source->labels, (char *)name, (char *)value);
	return value;
}

Source *source_new(const void *identity, size_t size, GError **error)
{
	g_autoptr(Source) source = g_malloc0(sizeof(*source) + size);
	struct cursor cursor = cursor_over(source + 1, size);

	if (size)
		memcpy(source + 1, identity, size);
	source->id = XXH3_64bits(identity, size);
	g_snprintf(source->id_text, sizeof(source->id_text), "%" G_GINT64_MODIFIER "x", source->id);
	source->labels = g_hash_table_new(g_str_hash, g_str_equal);
	source->agent = set_label(source, "agent", cursor_string(&cursor));
	source->run = cursor_string(&cursor);
	source->host = set_label(source, "host", cursor_string(&cursor));
	source->capture = set_label(source, "capture", cursor_string(&cursor));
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
	g_free(source);
}

bool source_is_selected(const Source *source, const struct store_query *query)
{
	return (!query->captures || g_strv_contains(query->captures, source->capture)) &&
	       tally_selector_accepts_source(query->match, source->labels);
}

const char *source_label(const Source *source, const char *name)
{
	const char *value = g_hash_table_lookup(source->labels, name);

	return value ? value : g_str_equal(name, SOURCE_ID_LABEL) ? source->id_text : "";
}
