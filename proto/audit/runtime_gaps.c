#include "proto/audit/runtime_gaps.h"

#include "proto/audit/books.h"

/* An always-on capture adds to its audit for ever. Further processes go unnamed. */
#define MOST_PROCESSES 1024

static guint gap_hash(gconstpointer key)
{
	return g_str_hash(((const struct runtime_gap *)key)->comm);
}

static gboolean gap_equal(gconstpointer left, gconstpointer right)
{
	const struct runtime_gap *a = left, *b = right;

	return g_str_equal(a->comm, b->comm) && g_str_equal(a->runtime, b->runtime) &&
	       g_str_equal(a->event, b->event);
}

GHashTable *runtime_gaps_new(void)
{
	return g_hash_table_new_full(gap_hash, gap_equal, g_free, NULL);
}

void tally_audit_add_runtime_gap(TallyAudit *audit, const char *event, const char *comm,
				 const char *runtime, u128 samples)
{
	struct runtime_gap key = { event, comm, runtime, samples };
	struct runtime_gap *gap = g_hash_table_lookup(audit->gaps, &key);

	if (gap) {
		gap->samples += samples;
	} else if (samples && g_hash_table_size(audit->gaps) < MOST_PROCESSES) {
		key.event = g_string_chunk_insert_const(audit->text, event);
		key.comm = g_string_chunk_insert_const(audit->text, comm);
		key.runtime = g_string_chunk_insert_const(audit->text, runtime);
		g_hash_table_add(audit->gaps, g_memdup2(&key, sizeof(key)));
	}
}

static const char *label_of(const Tally__Batch *batch, size_t label_set, const char *name)
{
	for (size_t i = 0; i < batch->n_label_names; i++)
		if (g_str_equal(tally_str(batch->label_names[i]), name))
			return tally_str(
				batch->strings[batch->label_values
						       [label_set * batch->n_label_names + i]]);
	return "";
}

static void add_summed(TallyAudit *audit, const Tally__Batch *batch, const Tally__Reading *reading,
		       const Tally__SummedFacts *summed)
{
	for (size_t i = SUM_RUNTIME_GAP; i <= SUM_LAST_RUNTIME_GAP && i < summed->n_sums; i++)
		if (summed->sums[i])
			tally_audit_add_runtime_gap(audit, tally_str(reading->event),
						    label_of(batch, summed->label_set, "comm"),
						    label_of(batch, summed->label_set, "runtime"),
						    summed->sums[i]);
}

void runtime_gaps_add_batch(TallyAudit *audit, const Tally__Batch *batch)
{
	for (size_t i = 0; i < batch->n_readings; i++) {
		const Tally__Reading *reading = batch->readings[i];

		for (size_t row = 0; row < reading->n_gap_count; row++)
			tally_audit_add_runtime_gap(
				audit, tally_str(reading->event),
				label_of(batch, reading->gap_label_set[row], "comm"),
				label_of(batch, reading->gap_label_set[row], "runtime"),
				reading->gap_count[row]);
		for (size_t row = 0; row < reading->n_summed_label_sets; row++)
			add_summed(audit, batch, reading, reading->summed_label_sets[row]);
	}
}

static int compare_gaps(gconstpointer left, gconstpointer right)
{
	const struct runtime_gap *a = *(struct runtime_gap *const *)left;
	const struct runtime_gap *b = *(struct runtime_gap *const *)right;

	if (a->samples != b->samples)
		return a->samples > b->samples ? -1 : 1;
	return strcmp(a->comm, b->comm) ?: strcmp(a->runtime, b->runtime);
}

GPtrArray *runtime_gaps_of(const TallyAudit *audit, const char *event)
{
	GPtrArray *gaps = g_ptr_array_new();
	GHashTableIter iter;
	gpointer gap;

	g_hash_table_iter_init(&iter, audit->gaps);
	while (g_hash_table_iter_next(&iter, &gap, NULL))
		if (g_str_equal(((struct runtime_gap *)gap)->event, event))
			g_ptr_array_add(gaps, gap);
	g_ptr_array_sort(gaps, compare_gaps);
	return gaps;
}
