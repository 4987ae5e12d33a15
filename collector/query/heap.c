#include "collector/query/heap.h"

#include "collector/store/labels.h"

struct place {
	GArray *rows;
	uint64_t node;
	size_t row; /* plus one */
};

Heap heap_new(const Selection *selection)
{
	Heap heap = { selection, tally_tree_new(),
		      g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					    (GDestroyNotify)g_array_unref) };

	tally_intern_init(&heap.locations, sizeof(struct heap_location),
			  sizeof(struct heap_location));
	tally_intern_init(&heap.places, offsetof(struct place, row), sizeof(struct place));
	return heap;
}

void heap_clear(Heap *heap)
{
	tally_tree_free(heap->tree);
	g_hash_table_unref(heap->processes);
	tally_intern_clear(&heap->locations);
	tally_intern_clear(&heap->places);
}

size_t heap_bytes(const Heap *heap)
{
	return tally_tree_bytes(heap->tree) + heap->n_rows * sizeof(struct store_weight) +
	       tally_intern_bytes(&heap->locations) + tally_intern_bytes(&heap->places);
}

static GArray *rows_of(Heap *heap, const char *comm)
{
	GArray *rows = g_hash_table_lookup(heap->processes, comm);

	if (!rows) {
		rows = g_array_new(false, false, sizeof(struct store_weight));
		g_hash_table_insert(heap->processes, g_strdup(comm), rows);
	}
	return rows;
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	Heap *heap = context;

	heap->n_rows += group->n_rows;
	if (!selection_check(heap->selection, heap_bytes(heap), error))
		return false;
	g_array_append_vals(rows_of(heap, group->values[0]), group->rows, group->n_rows);
	return true;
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

static void add_sample(Heap *heap, GArray *rows, uint32_t node, const struct tally_sample *sample)
{
	uint32_t index = tally_intern_add(&heap->places, &(struct place){ rows, node });
	struct place *place = tally_intern_row(&heap->places, index);
	struct store_weight *row;

	if (!place->row) {
		place->row = g_array_append_vals(rows, &(struct store_weight){ node }, 1)->len;
		heap->n_rows++;
	}
	row = &g_array_index(rows, struct store_weight, place->row - 1);
	row->samples += sample->count;
	row->weight += sample->weight;
}

static bool add_batch(void *context, const struct store_source *source, const TallyBatch *batch,
		      GError **error)
{
	Heap *heap = context;
	const struct store_query *query = &heap->selection->query;
	int reading = tally_batch_find_reading(batch->message, query->event);
	g_autofree uint32_t *locations = g_new0(uint32_t, batch->n_locations + 1);
	g_autofree GArray **rows = g_new0(GArray *, batch->n_contexts + 1);
	bool by_cpu = labels_need_cpu(query, (const char *[]){ NULL });

	if (reading < 0)
		return true;
	for (size_t i = 0; i < batch->n_contexts; i++)
		if (accepts_context(query->match, &batch->contexts[i]))
			rows[i] = rows_of(heap, batch->contexts[i].comm);
	for (size_t i = 0; i < batch->samples[reading].n_rows; i++) {
		const struct tally_sample *sample = &batch->samples[reading].rows[i];

		if (!rows[sample->context] || (by_cpu && !labels_accept_cpu(query, sample->cpu)))
			continue;
		add_sample(heap, rows[sample->context], add_stack(heap, batch, sample, locations),
			   sample);
	}
	return selection_check(heap->selection, heap_bytes(heap), error);
}

bool heap_read_locations(Heap *heap, GError **error)
{
	return store_batches(heap->selection->archive->store, &heap->selection->query, add_batch,
			     heap, error);
}
