#include "proto/audit/unnamed.h"

#include "proto/audit/books.h"

/* An always-on capture adds to its audit for ever. Further files count as "elsewhere". */
#define MOST_FILES 4096

struct row {
	const char *event;
	struct tally_unnamed sum;
};

struct Unnamed {
	GHashTable *rows;
	GStringChunk *text;
};

static guint row_hash(gconstpointer key)
{
	return g_str_hash(((const struct row *)key)->sum.file);
}

static gboolean row_equal(gconstpointer left, gconstpointer right)
{
	const struct row *a = left, *b = right;

	return a->sum.kind == b->sum.kind && a->sum.named_since == b->sum.named_since &&
	       g_str_equal(a->sum.file, b->sum.file) && g_str_equal(a->event, b->event);
}

Unnamed *unnamed_new(void)
{
	Unnamed *unnamed = g_new(Unnamed, 1);

	*unnamed = (Unnamed){ g_hash_table_new_full(row_hash, row_equal, g_free, NULL),
			      g_string_chunk_new(256) };
	return unnamed;
}

void unnamed_free(Unnamed *unnamed)
{
	g_hash_table_unref(unnamed->rows);
	g_string_chunk_free(unnamed->text);
	g_free(unnamed);
}

static void add(Unnamed *unnamed, const char *event, const struct tally_unnamed *function)
{
	struct row key = { event, *function };
	struct row *row = g_hash_table_lookup(unnamed->rows, &key);

	if (row) {
		row->sum.weight += function->weight;
	} else if (function->weight && g_hash_table_size(unnamed->rows) < MOST_FILES) {
		key.event = g_string_chunk_insert_const(unnamed->text, event);
		key.sum.file = g_string_chunk_insert_const(unnamed->text, function->file);
		g_hash_table_add(unnamed->rows, g_memdup2(&key, sizeof(key)));
	}
}

void tally_audit_set_unnamed(TallyAudit *audit, const char *event,
			     const struct tally_unnamed *functions, size_t n_functions)
{
	unnamed_free(audit->unnamed);
	audit->unnamed = unnamed_new();
	for (size_t i = 0; i < n_functions; i++)
		add(audit->unnamed, event, &functions[i]);
}

static void add_reading(Unnamed *unnamed, const Tally__Batch *batch, const Tally__Reading *reading)
{
	g_autofree uint32_t *function_of = g_new(uint32_t, batch->n_location_function);
	uint32_t node = 0;

	for (size_t i = 0; i < batch->n_location_function; i++)
		function_of[i] = batch->location_function[i] + (i ? function_of[i - 1] : 0);
	for (size_t i = 0; i < reading->n_sample_node; i++) {
		node += reading->sample_node[i];
		if (!node)
			continue;

		uint32_t function = function_of[batch->node_location[node - 1]];
		const Tally__File *file = batch->files[batch->function_file[function]];
		u128 weight = reading->n_sample_weight
				      ? reading->sample_weight[i]
				      : (u128)reading->sample_count[i] * reading->period_max;

		if (!batch->strings[batch->function_name[function]].len)
			add(unnamed, tally_str(reading->event),
			    &(struct tally_unnamed){ file->kind, tally_str(file->name), weight });
	}
}

void unnamed_add_batch(Unnamed *unnamed, const Tally__Batch *batch)
{
	for (size_t i = 0; i < batch->n_readings; i++) {
		const Tally__Reading *reading = batch->readings[i];

		/* A profile of an event that was asked for twice shows only one of the copies. */
		if ((!reading->unnamed_weight && !reading->named_since_weight) ||
		    tally_batch_find_reading(batch, tally_str(reading->event)) != (int)i)
			continue;
		add_reading(unnamed, batch, reading);
		add(unnamed, tally_str(reading->event),
		    &(struct tally_unnamed){ TALLY_FILE(USER), "", reading->named_since_weight,
					     true });
	}
}

static int compare_files(gconstpointer left, gconstpointer right)
{
	const struct tally_unnamed *a = left, *b = right;

	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	return strcmp(a->file, b->file) ?: (int)a->kind - (int)b->kind;
}

static GArray *sums_of(const Unnamed *unnamed, const char *event, bool named_since)
{
	GArray *sums = g_array_new(false, false, sizeof(struct tally_unnamed));
	GHashTableIter iter;
	gpointer key;

	g_hash_table_iter_init(&iter, unnamed->rows);
	while (g_hash_table_iter_next(&iter, &key, NULL)) {
		const struct row *row = key;

		if (row->sum.named_since == named_since && g_str_equal(row->event, event))
			g_array_append_val(sums, row->sum);
	}
	return sums;
}

GArray *unnamed_files(const Unnamed *unnamed, const char *event)
{
	GArray *files = sums_of(unnamed, event, false);

	g_array_sort(files, compare_files);
	return files;
}

u128 unnamed_named_since(const Unnamed *unnamed, const char *event)
{
	g_autoptr(GArray) files = sums_of(unnamed, event, true);
	u128 weight = 0;

	for (size_t i = 0; i < files->len; i++)
		weight += g_array_index(files, struct tally_unnamed, i).weight;
	return weight;
}
