/*
 * Exports raw batches: each window by itself, with the addresses and lines of the selected samples.
 */
#include "collector/export/piece.h"
#include "collector/store/tiers.h"
#include "tally/wire/selection.h"

struct raw {
	const struct piece *piece;
	GPtrArray *batches; /* packed */
	size_t bytes;
	TallyTree *functions;
};

static bool add_batch(void *context, const struct store_source *source, const TallyBatch *batch,
		      GError **error)
{
	struct raw *raw = context;
	size_t size;
	const void *packed = g_bytes_get_data(batch->packed, &size);

	for (size_t i = 0; i < batch->n_functions; i++)
		if (symbols_may_name(&batch->functions[i]))
			tally_tree_add_function(raw->functions, &batch->functions[i]);
	g_ptr_array_add(raw->batches, g_bytes_new(packed, size));
	raw->bytes += size;
	return selection_check(raw->piece->selection, raw->bytes, error);
}

/* The skew of the agent's clock is no part of a batch, so it comes from the store's own facts. */
static void add_skew(const struct piece *piece, struct tally_facts *facts)
{
	int64_t bucket_ns =
		tiers_bucket(&piece->selection->query, (int64_t)facts->low[LOW_START_NS]);
	const struct store_facts *rows = (const struct store_facts *)piece->facts->data;

	for (unsigned i = 0; i < piece->facts->len && rows[i].bucket_ns <= bucket_ns; i++) {
		if (rows[i].bucket_ns == bucket_ns) {
			facts->high[HIGH_CLOCK_AHEAD_NS] = rows[i].facts.high[HIGH_CLOCK_AHEAD_NS];
			facts->high[HIGH_CLOCK_BEHIND_NS] =
				rows[i].facts.high[HIGH_CLOCK_BEHIND_NS];
			return;
		}
	}
}

struct copy {
	const struct piece *piece;
	const TallySelection *selection;
	BatchWriter *writer;
	const char *event;
	unsigned reading; /* in the writer */
};

static void copy_facts(void *context, uint32_t label_set, const struct tally_facts *facts)
{
	const struct copy *copy = context;
	const struct tally_label_set *labels = &copy->selection->batch->label_sets[label_set];
	const char *values[TALLY_MAX_LABELS + 1];

	if (piece_label_values(copy->piece, copy->event, values, labels))
		batch_writer_add_facts(copy->writer, copy->reading, values, facts);
}

static void copy_sample(const struct copy *copy, const struct tally_sample *sample)
{
	const TallyBatch *batch = copy->selection->batch;
	struct export_frame frames[TALLY_MAX_STACK_DEPTH];
	const char *values[TALLY_MAX_LABELS + 1];
	size_t depth = 0;

	for (uint32_t at = sample->node; at; at = batch->nodes[at].parent) {
		uint32_t index = batch->nodes[at].location;
		const struct tally_location *location = &batch->locations[index];

		frames[depth++] =
			(struct export_frame){ index + 1ULL, &batch->functions[location->function],
					       location->address, location->line,
					       location->inlined };
	}
	export_label_values(copy->piece->source, &batch->label_sets[sample->label_set], values);
	batch_writer_add_sample(copy->writer, copy->reading, values, frames, depth, *sample);
}

static GArray *readings_of(const struct piece *piece, const Tally__Batch *message)
{
	GArray *readings = g_array_new(false, false, sizeof(struct export_reading));

	for (size_t i = 0; i < message->n_readings; i++) {
		const Tally__Reading *from = message->readings[i];
		struct export_reading reading = { tally_str(from->event),
						  from->group,
						  { tally_str(from->weight_unit),
						    from->aggregation },
						  .raw = from };

		if (!export_has_event(piece->selection, reading.event))
			continue;
		tally_facts_of(&reading.facts, message, i, 0);
		add_skew(piece, &reading.facts);
		g_array_append_val(readings, reading);
	}
	return readings;
}

static bool write_batch(const struct piece *piece, const TallyBatch *batch, Symbolizer *symbolizer,
			GError **error)
{
	g_autofree TallySelection *selection = tally_selection_new(batch, piece->selection->match);
	g_autoptr(GArray) readings = readings_of(piece, batch->message);

	if (!selection || !readings->len)
		return true;

	g_autoptr(BatchWriter) writer = batch_writer_new(piece->output, piece->selection,
							 piece->source, readings, symbolizer);
	struct copy copy = { piece, selection, writer };

	for (size_t i = 0; i < batch->message->n_readings; i++) {
		const struct tally_samples *samples = &batch->samples[i];

		copy.event = tally_str(batch->message->readings[i]->event);
		if (!export_has_event(piece->selection, copy.event))
			continue;
		tally_facts_of_label_sets(batch, i, copy_facts, &copy);
		for (size_t row = 0; row < samples->n_rows; row++)
			if (tally_selection_has(selection, &samples->rows[row]))
				copy_sample(&copy, &samples->rows[row]);
		copy.reading++;
	}
	return batch_writer_finish(writer, error);
}

/* As many as the event that has most. */
static u128 count_windows(const GArray *facts)
{
	const struct store_facts *rows = (const struct store_facts *)facts->data;
	u128 total = 0, in_bucket = 0;

	for (unsigned i = 0; i < facts->len; i++) {
		if (i && rows[i].bucket_ns != rows[i - 1].bucket_ns) {
			total += in_bucket;
			in_bucket = 0;
		}
		in_bucket = MAX(in_bucket, rows[i].facts.sum[SUM_WINDOWS]);
	}
	return total + in_bucket;
}

bool raw_write(const struct piece *piece, bool *written, GError **error)
{
	g_autoptr(GPtrArray) batches =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	g_autoptr(TallyTree) functions = tally_tree_new();
	g_autoptr(Symbolizer) symbolizer = symbolizer_new(NULL);
	g_autoptr(GError) failure = NULL;
	struct raw raw = { piece, batches, 0, functions };
	struct store_query query = piece->selection->query;
	bool is_damaged = false;

	query.damaged = &is_damaged;
	if (!store_batches(piece->selection->context->store, &query, add_batch, &raw, &failure)) {
		if (failure->code == TALLY_ERROR_EXPIRED)
			return true;
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	*written = !is_damaged && batches->len >= count_windows(piece->facts);
	if (*written && !symbolizer_fetch_symbols(symbolizer, piece->selection, functions, error))
		return false;
	for (unsigned i = 0; *written && i < batches->len; i++) {
		g_autoptr(TallyBatch) batch = tally_batch_decode(batches->pdata[i], error);

		if (!batch || !write_batch(piece, batch, symbolizer, error))
			return false;
	}
	return true;
}
