#include "collector/store/sqlite/basket.h"

/* Half the size of the sums that leave, which counts where every row of a query lands in one. */
struct slot {
	uint64_t count, weight;
};

struct Basket {
	const Dictionary *dictionary;
	TallyTree *tree;
	bool shared;
	struct extent extent;
	struct slot *slots;
	uint32_t *filled; /* the nodes whose slots are not zero */
	size_t n_filled;
	u128 count, weight;			/* of all slots, which must stay within 64 bits */
	uint32_t *tree_nodes, *tree_functions; /* each plus one; 0 until it is in the tree */
	GArray *rows;
	bool taken;
};

Basket *basket_new(const Dictionary *dictionary, TallyTree *tree, bool shared)
{
	Basket *basket = g_new0(Basket, 1);

	basket->dictionary = dictionary;
	basket->tree = tree;
	basket->shared = shared;
	basket->rows = g_array_new(false, false, sizeof(struct store_weight));
	basket_extend(basket, EXTENT_EMPTY);
	basket->tree_nodes[0] = 1;
	return basket;
}

void basket_free(Basket *basket)
{
	g_free(basket->slots);
	g_free(basket->filled);
	g_free(basket->tree_nodes);
	g_free(basket->tree_functions);
	g_array_unref(basket->rows);
	g_free(basket);
}

/* Fresh zeros cost nothing until they are touched, unlike those of a realloc and a memset. */
static void *widen(void *array, size_t length, size_t new_length, size_t size)
{
	void *wider = g_malloc0_n(new_length + 1, size);

	if (length)
		memcpy(wider, array, length * size);
	g_free(array);
	return wider;
}

void basket_extend(Basket *basket, struct extent extent)
{
	struct extent had = basket->extent;

	if (!basket->tree)
		extent = EXTENT_EMPTY;
	if (extent.nodes <= had.nodes)
		return;
	basket->slots = widen(basket->slots, had.nodes, extent.nodes, sizeof(struct slot));
	basket->filled = widen(basket->filled, basket->n_filled, extent.nodes, sizeof(uint32_t));
	basket->tree_nodes = widen(basket->tree_nodes, had.nodes, extent.nodes, sizeof(uint32_t));
	basket->tree_functions =
		widen(basket->tree_functions, had.functions, extent.functions, sizeof(uint32_t));
	basket->extent = extent;
}

size_t basket_bytes(const Basket *basket)
{
	return basket->extent.nodes * (sizeof(struct slot) + sizeof(uint32_t)) +
	       basket->n_filled * (sizeof(uint32_t) + sizeof(struct store_weight)) +
	       basket->rows->len * sizeof(struct store_weight) +
	       (basket->tree ? tally_tree_bytes(basket->tree) : 0);
}

static uint32_t tree_node(Basket *basket, uint32_t node)
{
	if (!basket->tree_nodes[node]) {
		struct tally_tree_node stack = basket->dictionary->nodes[node];
		uint32_t parent = tree_node(basket, stack.parent);
		uint32_t *function = &basket->tree_functions[stack.function];

		if (!*function)
			*function = 1 + tally_tree_add_function(
						basket->tree,
						&basket->dictionary->functions[stack.function]);
		basket->tree_nodes[node] =
			1 + (basket->shared ? tally_tree_add_node : tally_tree_append_node)(
				    basket->tree, parent, *function - 1);
	}
	return basket->tree_nodes[node] - 1;
}

static struct store_weight *add_rows(Basket *basket, size_t n_rows)
{
	size_t length = basket->taken ? 0 : basket->rows->len;

	basket->taken = false;
	g_array_set_size(basket->rows, length + n_rows);
	return n_rows ? &g_array_index(basket->rows, struct store_weight, length) : NULL;
}

static void empty_slots(Basket *basket)
{
	struct store_weight *row = add_rows(basket, basket->n_filled);

	for (size_t i = 0; i < basket->n_filled; i++) {
		struct slot *slot = &basket->slots[basket->filled[i]];

		row[i] = (struct store_weight){ tree_node(basket, basket->filled[i]), slot->count,
						slot->weight };
		*slot = (struct slot){ 0 };
	}
	basket->n_filled = 0;
	basket->count = basket->weight = 0;
}

/* Makes sure that the slots can take so much more. False if not even empty ones could. */
static bool reserve(Basket *basket, u128 count, u128 weight)
{
	if ((count | weight) > INT64_MAX)
		return false;
	if (((basket->count + count) | (basket->weight + weight)) > UINT64_MAX)
		empty_slots(basket);
	basket->count += count;
	basket->weight += weight;
	return true;
}

bool basket_add_cell(Basket *basket, const struct cell *cell)
{
	uint32_t node = basket->tree ? cell_node(cell->key) : 0;
	struct slot *slot;

	if (node >= basket->extent.nodes)
		return false;
	if (!(cell->count | cell->weight) || !reserve(basket, cell->count, cell->weight)) {
		*add_rows(basket, 1) =
			(struct store_weight){ tree_node(basket, node), cell->count, cell->weight };
		return true;
	}
	slot = &basket->slots[node];
	if (!(slot->count | slot->weight))
		basket->filled[basket->n_filled++] = node;
	slot->count += cell->count;
	slot->weight += cell->weight;
	return true;
}

/* run_next_row() and basket_add_cell() in 64 bits: the inner loop of every flame graph. */
static bool add_small_run(Basket *basket, struct run *run)
{
	struct cursor nodes = run->columns[COLUMN_NODES], counts = run->columns[COLUMN_COUNTS];
	const uint64_t unit = run->unit, n_nodes = basket->extent.nodes;
	struct slot *slots = basket->slots;
	uint32_t *filled = basket->filled;
	size_t n_filled = basket->n_filled;

	for (uint64_t node = 0; nodes.left;) {
		uint64_t count, weight;

		node += unpack_small(&nodes);
		count = unpack_small(&counts);
		weight = (count >> 1) * unit;
		if (G_UNLIKELY(count & 1))
			weight += unpack_signed(&run->columns[COLUMN_EXCESS]);
		if (G_UNLIKELY(node >= n_nodes || n_filled > n_nodes))
			return false;
		filled[n_filled] = node;
		n_filled += !(slots[node].count | slots[node].weight);
		slots[node].count += count >> 1;
		slots[node].weight += weight;
	}
	basket->n_filled = n_filled;
	return !nodes.failed && !counts.failed && n_filled <= n_nodes;
}

bool basket_add_run(Basket *basket, struct run *run)
{
	struct cell row = { 0, run->count, run->weight };

	if (!basket->tree)
		return basket_add_cell(basket, &row);
	if (reserve(basket, run->count, run->weight))
		return add_small_run(basket, run);
	while (run_next_row(run, &row))
		if (!basket_add_cell(basket, &row))
			return false;
	return true;
}

const struct store_weight *basket_take(Basket *basket, size_t *n_rows)
{
	empty_slots(basket);
	basket->taken = true;
	*n_rows = basket->rows->len;
	return (const void *)basket->rows->data;
}
