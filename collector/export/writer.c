/* What is too much for one batch goes on in others, whose readings have no facts of their own. */
#include "collector/export/writer.h"

#include "collector/store/admission.h"
#include "tally/base/hex.h"
#include "tally/wire/builder.h"
#include "tally/wire/summed.h"

#define MAX_BUILDER_BYTES (8 * MIB)
#define MAX_ROWS (ADMISSION_MAX_BATCH_SERIES / 2)

struct BatchWriter {
	struct export_output *output;
	const Selection *selection;
	const struct store_source *source;
	const GArray *readings;
	Symbolizer *symbolizer;
	GError *failure;

	/* Of the batch in hand. */
	TallyBuilder *builder;
	TallyArena *arena;
	GPtrArray *label_set_facts; /* for each reading, an array of its messages */
	size_t n_rows;
};

static const struct export_reading *reading_at(const BatchWriter *writer, unsigned index)
{
	return &g_array_index(writer->readings, struct export_reading, index);
}

/* Copies the entries of `all`, one for each sample label, but for that of "cpu". */
static void without_cpu(const struct store_source *source, const char *const *all,
			const char **rest)
{
	for (size_t i = 0; source->sample_labels[i]; i++)
		if (!g_str_equal(source->sample_labels[i], TALLY_CPU_LABEL))
			*rest++ = all[i];
	*rest = NULL;
}

static void begin_batch(BatchWriter *writer, bool has_facts)
{
	static const struct tally_facts none;
	const char *names[TALLY_MAX_LABELS + 2];

	writer->builder = tally_builder_new();
	writer->arena = tally_arena_new(SIZE_MAX);
	without_cpu(writer->source, writer->source->sample_labels, names);
	tally_builder_declare_labels(writer->builder, names);
	for (unsigned i = 0; i < writer->readings->len; i++) {
		const struct export_reading *from = reading_at(writer, i);
		Tally__Reading *reading = tally_builder_add_reading(writer->builder, from->event);

		reading->group = from->group;
		reading->flags = from->facts.flags;
		reading->weight_unit = tally_bytes(from->measure.unit);
		reading->aggregation = from->measure.aggregation;
		reading->summed = tally_summed_new(writer->arena, has_facts ? &from->facts : &none);
		if (from->raw) {
			reading->problem = from->raw->problem;
			reading->unit = from->raw->unit;
			reading->unit_scale = from->raw->unit_scale;
		}
		g_ptr_array_add(writer->label_set_facts, g_ptr_array_new());
	}
}

static void drop_batch(BatchWriter *writer)
{
	g_clear_pointer(&writer->builder, tally_builder_free);
	g_clear_pointer(&writer->arena, tally_arena_free);
	g_ptr_array_set_size(writer->label_set_facts, 0);
	writer->n_rows = 0;
}

BatchWriter *batch_writer_new(struct export_output *output, const Selection *selection,
			      const struct store_source *source, const GArray *readings,
			      Symbolizer *symbolizer)
{
	BatchWriter *writer = g_new(BatchWriter, 1);

	*writer = (BatchWriter){
		output,
		selection,
		source,
		readings,
		symbolizer,
		.label_set_facts = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref)
	};
	begin_batch(writer, true);
	return writer;
}

void batch_writer_free(BatchWriter *writer)
{
	drop_batch(writer);
	g_ptr_array_unref(writer->label_set_facts);
	g_clear_error(&writer->failure);
	g_free(writer);
}

static ProtobufCBinaryData id_of(TallyArena *arena, const char *hex)
{
	uint8_t *id = tally_arena_alloc(arena, TALLY_ID_BYTES);

	return (ProtobufCBinaryData){ tally_hex_decode(hex, id, TALLY_ID_BYTES), id };
}

static void set_source(Tally__Batch *message, const struct store_source *source, TallyArena *arena)
{
	GHashTableIter each;
	void *name, *value;

	message->agent_id = id_of(arena, source->agent);
	message->run_id = id_of(arena, source->run);
	message->host = tally_bytes(source->host);
	message->capture = tally_bytes(source->capture);
	message->imported = source->imported;
	message->pushed = source->pushed;
	message->labels = tally_arena_alloc(arena, g_hash_table_size(source->labels) *
							   sizeof(Tally__Label *));
	g_hash_table_iter_init(&each, source->labels);
	while (g_hash_table_iter_next(&each, &name, &value)) {
		if (tally_label_is_builtin(name))
			continue;

		Tally__Label *label = tally_arena_alloc(arena, sizeof(*label));

		tally__label__init(label);
		label->name = tally_bytes(name);
		label->value = tally_bytes(value);
		message->labels[message->n_labels++] = label;
	}
}

static void write_batch(BatchWriter *writer)
{
	Tally__Batch *message = tally_builder_finish(writer->builder);
	struct tally_facts all = { 0 };

	for (unsigned i = 0; i < writer->readings->len; i++) {
		const GPtrArray *rows = writer->label_set_facts->pdata[i];

		tally_facts_add(&all, &reading_at(writer, i)->facts);
		message->readings[i]->summed_label_sets = (Tally__SummedFacts **)rows->pdata;
		message->readings[i]->n_summed_label_sets = rows->len;
	}
	set_source(message, writer->source, writer->arena);
	message->version = TALLY_WIRE_VERSION;
	message->sequence = ++writer->output->n_batches;
	message->window = MAX(all.low[LOW_WINDOW], 1);
	message->start_unix_ns = (int64_t)all.low[LOW_START_NS];
	message->duration_ns =
		MIN(all.high[HIGH_END_NS] - all.low[LOW_START_NS], TALLY_MAX_WINDOW_NS);
	message->exported = true;
	message->narrowed = selection_narrows(writer->selection, writer->source);
	message->without_losses = !selection_accepts_unlabelled(writer->selection, writer->source);

	g_autoptr(GBytes) packed = tally_batch_pack(message);
	g_autoptr(GBytes) encoded = tally_upload_encode(packed);

	if (!writer->failure)
		writer->output->write(writer->output->context, encoded, &writer->failure);
	drop_batch(writer);
}

static void next_batch(BatchWriter *writer)
{
	write_batch(writer);
	begin_batch(writer, false);
}

/* Makes room for one more row, and returns its label set. */
static uint32_t begin_row(BatchWriter *writer, const char *const *values)
{
	const char *row[TALLY_MAX_LABELS + 2];

	if (writer->n_rows == MAX_ROWS || tally_builder_bytes(writer->builder) > MAX_BUILDER_BYTES)
		next_batch(writer);
	writer->n_rows++;
	without_cpu(writer->source, values, row);
	return tally_builder_add_label_set(writer->builder, row);
}

void batch_writer_add_facts(BatchWriter *writer, unsigned reading, const char *const *values,
			    const struct tally_facts *facts)
{
	uint32_t label_set = begin_row(writer, values);
	Tally__SummedFacts *summed = tally_summed_new(writer->arena, facts);

	summed->label_set = label_set;
	g_ptr_array_add(writer->label_set_facts->pdata[reading], summed);
}

static uint32_t location_of(BatchWriter *writer, const struct export_frame *frame)
{
	uint32_t location = tally_builder_find_location(writer->builder, frame->key);

	if (location != TALLY_NO_LOCATION)
		return location;

	struct tally_function named = *frame->function;

	named.name = symbolizer_found(writer->symbolizer, &named) ?: named.name;
	return tally_builder_add_line(writer->builder, frame->key, &named, frame->address,
				      frame->line, frame->inlined);
}

void batch_writer_add_sample(BatchWriter *writer, unsigned reading, const char *const *values,
			     const struct export_frame *frames, size_t depth,
			     struct tally_sample sample)
{
	for (;; next_batch(writer)) {
		sample.label_set = begin_row(writer, values);
		sample.node = 0;
		for (size_t i = depth; i--;)
			sample.node = tally_builder_add_frame(writer->builder, sample.node,
							      location_of(writer, &frames[i]));
		if (tally_builder_add_sample(writer->builder, reading, &sample))
			break;
	}
	if (!depth ||
	    !symbolizer_named_since(writer->symbolizer, writer->selection, frames->function))
		return;
	tally_builder_reading(writer->builder, reading)->named_since_weight += sample.weight;
	if (g_hash_table_size(writer->output->named_since) < EXPORT_MAX_NAMED_SINCE)
		g_hash_table_add(writer->output->named_since, symbolizer_key(frames->function));
}

bool batch_writer_finish(BatchWriter *writer, GError **error)
{
	write_batch(writer);
	if (!writer->failure)
		return true;
	g_propagate_error(error, g_steal_pointer(&writer->failure));
	return false;
}

void export_label_values(const struct store_source *source, const struct tally_label_set *labels,
			 const char **values)
{
	for (size_t i = 0; source->sample_labels[i]; i++)
		values[i] = tally_label_set_value(labels, source->sample_labels[i]);
}
