#include "collector/query/stack_set.h"

#include "collector/query/grouping.h"
#include "collector/query/levels.h"
#include "collector/query/measure.h"
#include "collector/store/labels.h"
#include "tally/profile/labels.h"

#define SAMPLES_PER_CHECK 256 /* each may add a whole stack */
#define PROCESS_BYTES 192     /* apart from its text and its rows */

/*
 * These find a process's row for a node. Nearly every node belongs to one program, so the row of
 * the first process to use a node is found by the node's index. Only further ones are hashed.
 */
struct first_row {
	uint32_t process; /* plus one */
	uint32_t row;	  /* plus one */
};

struct further_row {
	uint32_t node, process;
	uint32_t row;
};

static void process_free(void *data)
{
	struct stack_set_process *process = data;

	g_array_unref(process->rows);
	g_free(process->comm);
	g_free(process->labels);
	g_free(process);
}

static guint process_hash(const void *data)
{
	const struct stack_set_process *process = data;

	return g_str_hash(process->comm) * 31 + g_str_hash(process->labels);
}

static gboolean process_equal(const void *left, const void *right)
{
	const struct stack_set_process *a = left, *b = right;

	return g_str_equal(a->comm, b->comm) && g_str_equal(a->labels, b->labels);
}

StackSet stack_set_new(const Selection *selection, struct store_measure measure)
{
	static const char *const no_labels[] = { NULL };
	StackSet stacks = {
		.selection = selection,
		.measure = measure,
		.by = no_labels,
		.tree = tally_tree_new(),
		.processes = g_ptr_array_new_with_free_func(process_free),
		.process_indexes = g_hash_table_new(process_hash, process_equal),
		.text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.first_rows = g_array_new(false, true, sizeof(struct first_row)),
	};

	tally_intern_init(&stacks.locations, sizeof(struct stack_set_location),
			  sizeof(struct stack_set_location));
	tally_intern_init(&stacks.mappings, sizeof(struct tally_mapping),
			  sizeof(struct tally_mapping));
	tally_intern_init(&stacks.further_rows, offsetof(struct further_row, row),
			  sizeof(struct further_row));
	return stacks;
}

void stack_set_clear(StackSet *stacks)
{
	tally_tree_free(stacks->tree);
	g_hash_table_unref(stacks->process_indexes);
	g_hash_table_unref(stacks->text);
	g_ptr_array_unref(stacks->processes);
	g_array_unref(stacks->first_rows);
	tally_intern_clear(&stacks->locations);
	tally_intern_clear(&stacks->mappings);
	tally_intern_clear(&stacks->further_rows);
}

size_t stack_set_bytes(const StackSet *stacks)
{
	return tally_tree_bytes(stacks->tree) + stacks->n_rows * sizeof(struct store_weight) +
	       stacks->first_rows->len * sizeof(struct first_row) +
	       tally_intern_bytes(&stacks->locations) + tally_intern_bytes(&stacks->further_rows) +
	       tally_intern_bytes(&stacks->mappings) + stacks->text_bytes;
}

/* Its index plus one. */
static uint32_t process_of(StackSet *stacks, const char *comm, const char *labels)
{
	struct stack_set_process key = { (char *)comm, (char *)labels };
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(stacks->process_indexes, &key));
	struct stack_set_process *process;

	if (index)
		return index;
	process = g_new(struct stack_set_process, 1);
	process->comm = g_strdup(comm);
	process->labels = g_strdup(labels);
	stacks->text_bytes += strlen(comm) + strlen(labels) + PROCESS_BYTES;
	process->rows = g_array_new(false, false, sizeof(struct store_weight));
	g_ptr_array_add(stacks->processes, process);
	g_hash_table_insert(stacks->process_indexes, process,
			    GUINT_TO_POINTER(stacks->processes->len));
	return stacks->processes->len;
}

static uint32_t *find_row(StackSet *stacks, uint32_t process, uint32_t node)
{
	struct first_row *first;
	struct further_row *further;

	if (node >= stacks->first_rows->len)
		g_array_set_size(stacks->first_rows, node + node / 8 + 1);
	first = &g_array_index(stacks->first_rows, struct first_row, node);
	first->process = first->process ?: process;
	if (first->process == process)
		return &first->row;
	further = tally_intern_row(
		&stacks->further_rows,
		tally_intern_add(&stacks->further_rows, &(struct further_row){ node, process }));
	return &further->row;
}

static void add_weight(StackSet *stacks, uint32_t process, const struct store_weight *weight)
{
	GArray *rows = ((struct stack_set_process *)stacks->processes->pdata[process - 1])->rows;
	uint32_t *row = find_row(stacks, process, weight->node);

	if (*row) {
		g_array_index(rows, struct store_weight, *row - 1).samples += weight->samples;
		g_array_index(rows, struct store_weight, *row - 1).weight += weight->weight;
	} else if (weight->samples || weight->weight) {
		*row = g_array_append_vals(rows, weight, 1)->len;
		stacks->n_rows++;
	}
}

static bool add_rows(StackSet *stacks, const char *labels, const struct store_group *group,
		     GError **error)
{
	uint32_t process = process_of(stacks, group->values[0], labels);

	for (size_t i = 0; i < group->n_rows; i++)
		add_weight(stacks, process, &group->rows[i]);
	return selection_check(stacks->selection, stack_set_bytes(stacks), error);
}

/* `values` has one for each of the set's `by`. */
static char *labels_text(const StackSet *stacks, const char *const *values)
{
	struct tally_label labels[MAX_BY_LABELS];
	size_t n = 0;

	for (; stacks->by[n]; n++)
		labels[n] = (struct tally_label){ stacks->by[n], values[n] };
	return tally_labels_text(labels, n);
}

static bool add_group(void *stacks, const struct store_group *group, GError **error)
{
	g_autofree char *labels = labels_text(stacks, group->values + 1);

	return add_rows(stacks, labels, group, error);
}

bool stack_set_read_functions(StackSet *stacks, GError **error)
{
	const char *by[MAX_BY_LABELS + 2] = { TALLY_PROCESS_LABEL };

	for (size_t i = 0; stacks->by[i]; i++)
		by[i + 1] = stacks->by[i];
	return levels_read_stacks(stacks->selection->context->store, &stacks->selection->query,
				  stacks->measure, by, stacks->tree, add_group, stacks, error);
}

static const char *keep_text(StackSet *stacks, const char *text)
{
	char *kept = text ? g_hash_table_lookup(stacks->text, text) : NULL;

	if (text && !kept) {
		g_hash_table_add(stacks->text, kept = g_strdup(text));
		stacks->text_bytes += strlen(text);
	}
	return kept;
}

static uint32_t add_location(StackSet *stacks, const struct tally_function *function,
			     struct tally_location place)
{
	struct tally_mapping mapping = function->mapping;

	mapping.path = keep_text(stacks, mapping.path);
	mapping.build_id = keep_text(stacks, mapping.build_id);

	struct stack_set_location location = { tally_tree_add_function(stacks->tree, function),
					       tally_intern_add(&stacks->mappings, &mapping),
					       place.address, place.line, place.inlined };

	return tally_intern_add(&stacks->locations, &location);
}

/* `locations` remembers the set's index for each of the batch's, plus one. */
static uint32_t add_stack(StackSet *stacks, const TallyBatch *batch,
			  const struct tally_sample *sample, uint32_t *locations)
{
	struct tally_function marker = { TALLY_FILE(NONE), "", "", 0,
					 tally_ending_marker(sample->ending) };
	uint32_t stack[TALLY_MAX_STACK_DEPTH], node = 0;
	size_t depth = 0;

	if (marker.name)
		node = tally_tree_add_node(
			stacks->tree, 0,
			add_location(stacks, &marker, (struct tally_location){ 0 }));
	for (uint32_t at = sample->node; at; at = batch->nodes[at].parent)
		stack[depth++] = batch->nodes[at].location;
	while (depth--) {
		const struct tally_location *location = &batch->locations[stack[depth]];
		uint32_t *known = &locations[stack[depth]];

		if (!*known)
			*known = 1 + add_location(stacks, &batch->functions[location->function],
						  *location);
		node = tally_tree_add_node(stacks->tree, node, *known - 1);
	}
	return node;
}

struct batch_reader {
	StackSet *stacks;
	StackAverage *average; /* NULL unless the weights are levels */
};

static uint32_t process_of_sample(StackSet *stacks, const struct store_source *source,
				  const struct tally_label_set *set, int32_t cpu)
{
	struct tally_digits cpu_text = labels_cpu_text(cpu);
	const char *values[MAX_BY_LABELS];
	g_autofree char *labels = NULL;

	for (size_t i = 0; stacks->by && stacks->by[i]; i++)
		values[i] = labels_value(stacks->by[i], source, set, cpu_text.text);
	labels = stacks->by ? labels_text(stacks, values)
			    : tally_labels_text_of_sample(source->labels, source->imported, set);
	return process_of(stacks, labels_value(TALLY_PROCESS_LABEL, source, set, ""), labels);
}

static bool add_sample(const struct batch_reader *reader, const struct store_source *source,
		       uint32_t process, const struct store_weight *weight, GError **error)
{
	const struct stack_set_process *known = reader->stacks->processes->pdata[process - 1];
	const char *values[] = { known->comm, known->labels };
	struct store_group group = { values, .rows = weight, .n_rows = 1 };

	if (reader->average)
		return stack_average_add(reader->average, source->id, &group, G_N_ELEMENTS(values),
					 NULL, error);
	add_weight(reader->stacks, process, weight);
	return true;
}

static bool add_average(void *stacks, const struct store_group *group, GError **error)
{
	return add_rows(stacks, group->values[1], group, error);
}

static bool add_batch(void *context, const struct store_source *source, const TallyBatch *batch,
		      GError **error)
{
	const struct batch_reader *reader = context;
	StackSet *stacks = reader->stacks;
	const struct store_query *query = &stacks->selection->query;
	int reading = tally_batch_find_reading(batch->message, query->event);
	g_autofree uint32_t *locations = g_new0(uint32_t, batch->n_locations + 1);
	g_autofree bool *accepted = g_new0(bool, batch->n_label_sets + 1);
	g_autofree uint32_t *processes = g_new0(uint32_t, batch->n_label_sets + 1);
	bool by_cpu = labels_need_cpu(query, stacks->by ?: (const char *[]){ NULL });

	if (reading < 0)
		return true;
	for (size_t i = 0; i < batch->n_label_sets; i++)
		accepted[i] = labels_accept_set(query, source, &batch->label_sets[i]);
	for (size_t i = 0; i < batch->samples[reading].n_rows; i++) {
		const struct tally_sample *sample = &batch->samples[reading].rows[i];
		struct store_weight weight = { .samples = sample->count, .weight = sample->weight };
		uint32_t *process = &processes[sample->label_set];

		if (i % SAMPLES_PER_CHECK == 0 &&
		    !selection_check(stacks->selection, stack_set_bytes(stacks), error))
			return false;
		if (!accepted[sample->label_set] ||
		    (by_cpu && !labels_accept_cpu(query, sample->cpu)))
			continue;
		if (!*process || by_cpu)
			*process = process_of_sample(
				stacks, source, &batch->label_sets[sample->label_set], sample->cpu);
		weight.node = add_stack(stacks, batch, sample, locations);
		if (!add_sample(reader, source, *process, &weight, error))
			return false;
	}
	return selection_check(stacks->selection, stack_set_bytes(stacks), error);
}

bool stack_set_read_locations(StackSet *stacks, GError **error)
{
	const struct store_query *query = &stacks->selection->query;
	Store *store = stacks->selection->context->store;
	g_autoptr(StackAverage) average = NULL;

	if (measure_is_level(stacks->measure)) {
		average = stack_average_new(store, query, error);
		if (!average)
			return false;
	}
	return store_batches(store, query, add_batch, &(struct batch_reader){ stacks, average },
			     error) &&
	       (!average || stack_average_finish(average, add_average, stacks, error));
}
