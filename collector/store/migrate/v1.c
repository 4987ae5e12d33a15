#include "collector/store/migrate/v1.h"

#include <zstd.h>

#define MAX_SECTION_BYTES (1024 * MIB)

u128 v1_varint(struct cursor *cursor)
{
	u128 value = 0;
	uint8_t byte = 0x80;

	for (unsigned shift = 0; byte & 0x80 && shift < 128; shift += 7) {
		byte = cursor_u8(cursor);
		value |= (u128)(byte & 0x7f) << shift;
	}
	cursor->failed |= byte >> 7;
	return value;
}

u128 v1_signed(struct cursor *cursor)
{
	u128 zigzag = v1_varint(cursor);

	return zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1;
}

struct cursor v1_section(struct cursor *cursor, GString *buffer)
{
	uint64_t size = cursor_varint(cursor);
	uint64_t stored_size = cursor_varint(cursor);
	const void *stored = cursor_take(cursor, stored_size);

	if (!cursor->failed && stored_size == size)
		return cursor_over(stored, size);
	if (!cursor->failed && size <= MAX_SECTION_BYTES &&
	    ZSTD_getFrameContentSize(stored, stored_size) == size &&
	    ZSTD_decompress(g_string_set_size(buffer, size)->str, size, stored, stored_size) ==
		    size)
		return cursor_over(buffer->str, size);
	return (struct cursor){ .failed = true };
}

bool v1_damaged(GError **error, const char *what)
{
	return tally_fail(error, TALLY_ERROR_DAMAGED,
			  "it holds a damaged %s\n"
			  "  restore it from a backup, or move it away to start afresh",
			  what);
}

struct series v1_series(struct cursor *cursor, GStringChunk *text,
			struct tally_label labels[static V1_LABELS])
{
	/* In order of name, each with its place among the stored values. */
	static const struct {
		const char *name;
		unsigned place;
	} names[V1_LABELS] = {
		{ "cgroup", 1 }, { "comm", 0 }, { "container", 3 }, { "pod", 4 }, { "unit", 2 }
	};
	const char *event = g_string_chunk_insert_const(text, cursor_string(cursor));
	const char *values[V1_LABELS];
	size_t n_labels = 0;

	for (unsigned i = 0; i < V1_LABELS; i++)
		values[i] = g_string_chunk_insert_const(text, cursor_string(cursor));
	for (unsigned i = 0; i < V1_LABELS; i++)
		if (*values[names[i].place])
			labels[n_labels++] =
				(struct tally_label){ names[i].name, values[names[i].place] };
	return (struct series){ event, { labels, n_labels } };
}

struct V1Import {
	GHashTable *totals; /* from an event to its struct total */
};

struct total {
	u128 kept, weight;
};

V1Import *v1_import_new(void)
{
	V1Import *import = g_new(V1Import, 1);

	import->totals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return import;
}

void v1_import_free(V1Import *import)
{
	g_hash_table_unref(import->totals);
	g_free(import);
}

bool v1_is_imported(const struct tally_facts *facts)
{
	return facts->flags & TALLY_FLAG(LOSS_UNKNOWN);
}

void v1_import_add(V1Import *import, const struct store_facts *row)
{
	struct total *total = g_hash_table_lookup(import->totals, row->event);

	if (!total) {
		total = g_new0(struct total, 1);
		g_hash_table_insert(import->totals, g_strdup(row->event), total);
	}
	total->kept += row->facts.sum[SUM_KEPT];
	total->weight += row->facts.sum[SUM_KEPT_WEIGHT];
}

struct store_measure v1_measure(const V1Import *import, const char *event)
{
	const struct total *total = import ? g_hash_table_lookup(import->totals, event) : NULL;

	return (struct store_measure){ total ? tally_infer_unit(event, total->kept, total->weight)
					     : tally_infer_unit(event, 0, 0),
				       TALLY_AGGREGATION(SUM) };
}

struct v1_source {
	struct load_source life;
	struct store_source source;
	char bytes[]; /* the identity and the span, which the text points into */
};

static void read_identity(struct store_source *source, struct cursor *cursor)
{
	const struct {
		const char **field;
		const char *label;
	} fields[] = { { &source->agent, "agent" },
		       { &source->run },
		       { &source->host, "host" },
		       { &source->capture, "capture" } };

	source->labels = g_hash_table_new(g_str_hash, g_str_equal);
	source->sample_labels = tally_version_1_labels;
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		*fields[i].field = cursor_string(cursor);
		if (fields[i].label)
			g_hash_table_insert(source->labels, (char *)fields[i].label,
					    (char *)*fields[i].field);
	}
	while (cursor->left) {
		char *name = (char *)cursor_string(cursor);

		g_hash_table_insert(source->labels, name, (char *)cursor_string(cursor));
	}
}

static const char *const *read_events(struct cursor *cursor)
{
	GPtrArray *events = g_ptr_array_new();

	for (uint64_t left = cursor_varint(cursor); left && !cursor->failed; left--)
		g_ptr_array_add(events, (char *)cursor_string(cursor));
	g_ptr_array_add(events, NULL);
	return (const char *const *)g_ptr_array_free(events, false);
}

static void read_life(struct load_source *life, struct cursor *cursor, const V1Import *import)
{
	struct store_span *span = &life->span;
	struct store_measure *measures;

	span->first_start_ns = v1_signed(cursor);
	life->last_start_ns = v1_signed(cursor);
	span->last_end_ns = v1_signed(cursor);
	span->window_ns = v1_signed(cursor);
	span->ended = cursor_varint(cursor);
	span->events = read_events(cursor);
	span->sampled_events = read_events(cursor);
	span->received_unix_ns = v1_signed(cursor);
	span->skew_ns = v1_signed(cursor);
	span->cpus = cursor_varint(cursor);
	span->boot_id = cursor_string(cursor);
	span->agent_version = cursor_string(cursor);
	span->kernel = cursor_string(cursor);
	span->arch = cursor_string(cursor);
	life->sequence = cursor_varint(cursor);
	span->measures = measures = g_new(struct store_measure, g_strv_length((GStrv)span->events));
	for (size_t i = 0; span->events[i]; i++)
		measures[i] = v1_measure(import, span->events[i]);
}

struct load_source *v1_source_new(struct cursor identity, struct cursor span,
				  const V1Import *import, GError **error)
{
	struct v1_source *stored;

	if (!identity.left || !span.left) {
		v1_damaged(error, "source");
		return NULL;
	}
	stored = g_malloc0(sizeof(*stored) + identity.left + span.left);
	identity.at = memcpy(stored->bytes, identity.at, identity.left);
	span.at = memcpy(stored->bytes + identity.left, span.at, span.left);
	stored->life.span.source = &stored->source;
	stored->source.imported = import;
	read_identity(&stored->source, &identity);
	read_life(&stored->life, &span, import);
	if (identity.failed || span.failed) {
		v1_source_free(stored);
		v1_damaged(error, "source");
		return NULL;
	}
	return &stored->life;
}

void v1_source_free(void *source)
{
	struct v1_source *stored = source;

	g_hash_table_unref(stored->source.labels);
	g_free((void *)stored->life.span.events);
	g_free((void *)stored->life.span.sampled_events);
	g_free((void *)stored->life.span.measures);
	g_free(stored);
}
