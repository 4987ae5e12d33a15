#include "collector/query/heap.h"

#include "collector/store/labels.h"

/*
 * Where a process's row for a node is. Nearly every node is of one program only, so the first
 * process to have it is its owner and is found by the node's index. Later ones are hashed.
 */
struct place {
	uint32_t process; /* plus one */
	uint32_t row;	  /* plus one */
};

struct guest {
	uint32_t node, process;
	uint32_t row;
};

static void process_free(void *data)
{
	struct heap_process *process = data;

	g_array_unref(process->rows);
	g_free(process->comm);
	g_free(process);
}

Heap heap_new(const Selection *selection)
{
	Heap heap = {
		.selection = selection,
		.tree = tally_tree_new(),
		.processes = g_ptr_array_new_with_free_func(process_free),
		.cuts = g_array_new(false, false, sizeof(struct store_cut)),
		.process_of_comm = g_hash_table_new(g_str_hash, g_str_equal),
		.owners = g_array_new(false, true, sizeof(struct place)),
	};

	tally_intern_init(&heap.locations, sizeof(struct heap_location),
			  sizeof(struct heap_location));
	tally_intern_init(&heap.guests, offsetof(struct guest, row), sizeof(struct guest));
	return heap;
}

void heap_clear(Heap *heap)
{
	tally_tree_free(heap->tree);
	g_hash_table_unref(heap->process_of_comm);
	g_ptr_array_unref(heap->processes);
	g_array_unref(heap->cuts);
	g_array_unref(heap->owners);
	tally_intern_clear(&heap->locations);
	tally_intern_clear(&heap->guests);
}

size_t heap_bytes(const Heap *heap)
{
	return tally_tree_bytes(heap->tree) + heap->n_rows * sizeof(struct store_weight) +
	       heap->owners->len * sizeof(struct place) + tally_intern_bytes(&heap->locations) +
	       tally_intern_bytes(&heap->guests) + heap->cuts->len * sizeof(struct store_cut);
}

/* Its index plus one. */
static uint32_t process_of(Heap *heap, const char *comm)
{
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(heap->process_of_comm, comm));
	struct heap_process *process;

	if (index)
		return index;
	process = g_new(struct heap_process, 1);
	process->comm = g_strdup(comm);
	process->rows = g_array_new(false, false, sizeof(struct store_weight));
	g_ptr_array_add(heap->processes, process);
	g_hash_table_insert(heap->process_of_comm, process->comm,
			    GUINT_TO_POINTER(heap->processes->len));
	return heap->processes->len;
}

static uint32_t *find_row(Heap *heap, uint32_t process, uint32_t node)
{
	struct place *owner;
	struct guest *guest;

	if (node >= heap->owners->len)
		g_array_set_size(heap->owners, node + node / 8 + 1);
	owner = &g_array_index(heap->owners, struct place, node);
	owner->process = owner->process ?: process;
	if (owner->process == process)
		return &owner->row;
	guest = tally_intern_row(&heap->guests,
				 tally_intern_add(&heap->guests, &(struct guest){ node, process }));
	return &guest->row;
}

static void add_weight(Heap *heap, uint32_t process, const struct store_weight *weight)
{
	GArray *rows = ((struct heap_process *)heap->processes->pdata[process - 1])->rows;
	uint32_t *row = find_row(heap, process, weight->node);

	if (*row) {
		g_array_index(rows, struct store_weight, *row - 1).samples += weight->samples;
		g_array_index(rows, struct store_weight, *row - 1).weight += weight->weight;
	} else if (weight->samples || weight->weight) {
		*row = g_array_append_vals(rows, weight, 1)->len;
		heap->n_rows++;
	}
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	Heap *heap = context;
	uint32_t process = process_of(heap, group->values[0]);

	for (size_t i = 0; i < group->n_rows; i++)
		add_weight(heap, process, &group->rows[i]);
	g_array_append_vals(heap->cuts, group->cuts, group->n_cuts);
	return selection_check(heap->selection, heap_bytes(heap), error);
}

bool heap_read_functions(Heap *heap, GError **error)
{
	static const char *const by[] = { "comm", NULL };

	return store_stacks(heap->selection->archive->store, &heap->selection->query, by,
			    heap->tree, add_group, heap, error);
}

static bool accepts_context(const TallySelector *match, const struct tally_context *context)
{
	return tally_selector_accepts(match, "comm", context->comm) &&
	       tally_selector_accepts(match, "cgroup", context->cgroup) &&
	       tally_selector_accepts(match, "unit", context->unit) &&
	       tally_selector_accepts(match, "container", context->container) &&
	       tally_selector_accepts(match, "pod", context->pod);
}

static uint32_t add_location(Heap *heap, const struct tally_function *function, uint64_t address)
{
	struct heap_location location = { tally_tree_add_function(heap->tree, function), address };

	return tally_intern_add(&heap->locations, &location);
}

/* `locations` remembers the heap's index for each of the batch's, plus one. */
static uint32_t add_stack(Heap *heap, const TallyBatch *batch, const struct tally_sample *sample,
			  uint32_t *locations)
{
	struct tally_function marker = { TALLY_FILE(NONE), "", "", 0,
					 tally_ending_marker(sample->ending) };
	uint32_t stack[TALLY_MAX_STACK_DEPTH], node = 0;
	size_t depth = 0;

	if (marker.name)
		node = tally_tree_add_node(heap->tree, 0, add_location(heap, &marker, 0));
	for (uint32_t at = sample->node; at; at = batch->nodes[at].parent)
		stack[depth++] = batch->nodes[at].location;
	while (depth--) {
		const struct tally_location *location = &batch->locations[stack[depth]];
		uint32_t *known = &locations[stack[depth]];

		if (!*known)
			*known = 1 + add_location(heap, &batch->functions[location->function],
						  location->address);
		node = tally_tree_add_node(heap->tree, node, *known - 1);
	}
	return node;
}

static bool add_batch(void *context, const struct store_source *source, const TallyBatch *batch,
		      GError **error)
{
	Heap *heap = context;
	const struct store_query *query = &heap->selection->query;
	int reading = tally_batch_find_reading(batch->message, query->event);
	g_autofree uint32_t *locations = g_new0(uint32_t, batch->n_locations + 1);
	g_autofree uint32_t *processes = g_new0(uint32_t, batch->n_contexts + 1);
	bool by_cpu = labels_need_cpu(query, (const char *[]){ NULL });

	if (reading < 0)
		return true;
	for (size_t i = 0; i < batch->n_contexts; i++)
		if (accepts_context(query->match, &batch->contexts[i]))
			processes[i] = process_of(heap, batch->contexts[i].comm);
	for (size_t i = 0; i < batch->samples[reading].n_rows; i++) {
		const struct tally_sample *sample = &batch->samples[reading].rows[i];

		if (!processes[sample->context] ||
		    (by_cpu && !labels_accept_cpu(query, sample->cpu)))
			continue;
		add_weight(heap, processes[sample->context],
			   &(struct store_weight){ add_stack(heap, batch, sample, locations),
						   sample->count, sample->weight });
	}
	return selection_check(heap->selection, heap_bytes(heap), error);
}

bool heap_read_locations(Heap *heap, GError **error)
{
	return store_batches(heap->selection->archive->store, &heap->selection->query, add_batch,
			     heap, error);
}
