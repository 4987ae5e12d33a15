/* Exports what the store has summed into buckets: a batch for each bucket, with whole functions. */
#include "collector/export/piece.h"
#include "collector/store/tiers.h"

/* Either the facts of a label set, or the stacks of a label set on one CPU. */
struct row {
	int64_t bucket_ns;
	const char *event;
	const char *values[TALLY_MAX_LABELS + 1];
	struct tally_facts *facts;
	struct store_weight *stacks;
	size_t n_stacks;
};

struct summed {
	const struct piece *piece;
	const char *event; /* whose stacks are being read */
	GArray *rows;
	size_t bytes;
	TallyTree *tree;
};

static void row_clear(void *data)
{
	struct row *row = data;

	g_free(row->facts);
	g_free(row->stacks);
}

static bool add_row(struct summed *summed, struct row *row, const char *const *values,
		    GError **error)
{
	const struct piece *piece = summed->piece;

	row->event = g_string_chunk_insert_const(piece->text, row->event);
	for (size_t i = 0; piece->source->sample_labels[i]; i++)
		row->values[i] = g_string_chunk_insert_const(piece->text, values[i]);
	g_array_append_vals(summed->rows, row, 1);
	summed->bytes += sizeof(*row) +
			 (row->facts ? sizeof(*row->facts) : row->n_stacks * sizeof(*row->stacks));
	return selection_check(piece->selection, summed->bytes + tally_tree_bytes(summed->tree),
			       error);
}

static bool add_facts(void *context, const struct store_series_facts *facts, GError **error)
{
	struct summed *summed = context;
	const char *values[TALLY_MAX_LABELS + 1];

	if (!export_has_event(summed->piece->selection, facts->event) ||
	    !piece_label_values(summed->piece, facts->event, values, &facts->labels))
		return true;
	return add_row(summed,
		       &(struct row){ facts->bucket_ns, facts->event,
				      .facts = g_memdup2(&facts->facts, sizeof(facts->facts)) },
		       values, error);
}

static bool add_stacks(void *context, const struct store_group *group, GError **error)
{
	struct summed *summed = context;
	struct row row = { group->bucket_ns, summed->event,
			   .stacks = g_memdup2(group->rows, group->n_rows * sizeof(*group->rows)),
			   .n_stacks = group->n_rows };

	return add_row(summed, &row, group->values, error);
}

static bool read_rows(struct summed *summed, GError **error)
{
	const struct piece *piece = summed->piece;
	g_autoptr(GHashTable) read = g_hash_table_new(g_str_hash, g_str_equal);
	Store *store = piece->selection->context->store;
	struct store_query query = piece->selection->query;

	query.match = NULL;
	if (!store_series_facts(store, &query, add_facts, summed, error))
		return false;
	query.match = piece->selection->match;
	for (unsigned i = 0; i < piece->facts->len; i++) {
		const struct store_facts *row = &g_array_index(piece->facts, struct store_facts, i);

		if (!(row->facts.sum[SUM_KEPT] || row->facts.sum[SUM_KEPT_WEIGHT]) ||
		    !g_hash_table_add(read, (char *)row->event))
			continue;
		query.event = summed->event = row->event;
		if (!store_stacks(store, &query, piece->source->sample_labels, summed->tree,
				  add_stacks, summed, error))
			return false;
	}
	return true;
}

static int32_t cpu_of(const struct store_source *source, const struct row *row)
{
	for (size_t i = 0; source->sample_labels[i]; i++)
		if (g_str_equal(source->sample_labels[i], TALLY_CPU_LABEL) && *row->values[i])
			return (int32_t)g_ascii_strtoll(row->values[i], NULL, 10);
	return -1;
}

/* The store marks a stack that is not whole with an outermost frame, and only the facts say why. */
static Tally__Ending ending_of(const struct tally_function *outermost)
{
	static const Tally__Ending endings[] = { TALLY_ENDING(MISSING), TALLY_ENDING(NO_RULE) };

	for (size_t i = 0; outermost->kind == TALLY_FILE(NONE) && i < G_N_ELEMENTS(endings); i++)
		if (g_str_equal(outermost->name, tally_ending_marker(endings[i])))
			return endings[i];
	return TALLY_ENDING(ROOT);
}

static void write_stack(const struct summed *summed, BatchWriter *writer, unsigned reading,
			const struct row *row, struct store_weight stack)
{
	struct export_frame frames[TALLY_MAX_STACK_DEPTH + 1];
	struct tally_sample sample = { .cpu = cpu_of(summed->piece->source, row) };
	size_t depth = 0, n_nodes, n_functions;
	const struct tally_tree_node *nodes = tally_tree_nodes(summed->tree, &n_nodes);
	const struct tally_function *functions = tally_tree_functions(summed->tree, &n_functions);

	for (uint32_t at = stack.node; at && depth < G_N_ELEMENTS(frames); at = nodes[at].parent) {
		const struct tally_function *function = &functions[nodes[at].function];

		frames[depth++] = (struct export_frame){ nodes[at].function + 1ULL, function,
							 function->start };
	}
	if (depth)
		sample.ending = ending_of(frames[depth - 1].function);
	depth -= sample.ending != TALLY_ENDING(ROOT);
	/* A sum can be too large for one row. */
	while (stack.samples || stack.weight) {
		sample.count = MIN(stack.samples, UINT64_MAX);
		sample.weight = MIN(stack.weight, UINT64_MAX);
		batch_writer_add_sample(writer, reading, row->values, frames, depth, sample);
		stack.samples -= sample.count;
		stack.weight -= sample.weight;
	}
}

static void write_row(const struct summed *summed, BatchWriter *writer, unsigned reading,
		      const struct row *row)
{
	if (row->facts)
		batch_writer_add_facts(writer, reading, row->values, row->facts);
	for (size_t i = 0; i < row->n_stacks; i++)
		write_stack(summed, writer, reading, row, row->stacks[i]);
}

/* `facts` are those of one bucket. */
static bool write_bucket(const struct summed *summed, const struct store_facts *facts,
			 unsigned n_facts, Symbolizer *symbolizer, GError **error)
{
	const struct piece *piece = summed->piece;
	g_autoptr(GArray) readings = g_array_new(false, false, sizeof(struct export_reading));
	g_autoptr(GHashTable) primaries = g_hash_table_new(g_str_hash, g_str_equal);

	for (unsigned i = 0; i < n_facts; i++) {
		g_array_append_vals(readings,
				    &(struct export_reading){ facts[i].event, facts[i].group,
							      facts[i].measure, facts[i].facts },
				    1);
		if (facts[i].primary)
			g_hash_table_insert(primaries, (char *)facts[i].event, GUINT_TO_POINTER(i));
	}

	g_autoptr(BatchWriter) writer = batch_writer_new(piece->output, piece->selection,
							 piece->source, readings, symbolizer);

	for (unsigned i = 0; i < summed->rows->len; i++) {
		const struct row *row = &g_array_index(summed->rows, struct row, i);
		void *reading;

		/*
		 * A batch that came since the facts were read may have brought rows that have none.
		 */
		if (row->bucket_ns == facts->bucket_ns &&
		    g_hash_table_lookup_extended(primaries, row->event, NULL, &reading))
			write_row(summed, writer, GPOINTER_TO_UINT(reading), row);
	}
	return batch_writer_finish(writer, error);
}

bool summed_write(const struct piece *piece, GError **error)
{
	const struct store_facts *facts = (const struct store_facts *)piece->facts->data;
	g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct row));
	g_autoptr(TallyTree) tree = tally_tree_new();
	g_autoptr(Symbolizer) symbolizer = symbolizer_new(NULL);
	struct summed summed = { piece, .rows = rows, .tree = tree };

	g_array_set_clear_func(rows, row_clear);
	if (!read_rows(&summed, error) ||
	    !symbolizer_fetch_symbols(symbolizer, piece->selection, tree, error))
		return false;
	for (unsigned first = 0, end = 0; first < piece->facts->len; first = end) {
		while (end < piece->facts->len && facts[end].bucket_ns == facts[first].bucket_ns)
			end++;
		if (!write_bucket(&summed, &facts[first], end - first, symbolizer, error))
			return false;
	}
	return true;
}
