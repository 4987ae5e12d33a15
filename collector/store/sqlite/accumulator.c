#include "collector/store/sqlite/accumulator.h"

#include "collector/store/sqlite/pages.h"

/* The slots of this many rows are fetched from memory together. */
#define ROWS_AT_ONCE 64
#define NODES_PER_EARLY_ROW 8

Accumulator *accumulator_new(void)
{
	Accumulator *accumulator = g_new0(Accumulator, 1);

	tally_intern_init(&accumulator->spills, 2 * sizeof(uint32_t), sizeof(struct amount));
	accumulator_extend(accumulator, 1);
	return accumulator;
}

void accumulator_free(Accumulator *accumulator)
{
	g_free(accumulator->slots);
	g_free(accumulator->filled);
	tally_intern_clear(&accumulator->spills);
	g_free(accumulator);
}

void accumulator_extend(Accumulator *accumulator, size_t n_nodes)
{
	struct slot *slots;

	accumulator->n_nodes = MAX(accumulator->n_nodes, n_nodes);
	if (n_nodes <= accumulator->room)
		return;
	/* Fresh zeros cost nothing until they are touched. */
	accumulator->room += n_nodes;
	slots = pages_new0(accumulator->room, sizeof(*slots));
	for (size_t i = 0; i < accumulator->n_filled; i++)
		slots[accumulator->filled[i]] = accumulator->slots[accumulator->filled[i]];
	g_free(accumulator->slots);
	accumulator->slots = slots;
	accumulator->filled = g_renew(uint32_t, accumulator->filled, accumulator->room + 1);
}

static bool is_early(const Accumulator *accumulator)
{
	return !accumulator->n_filled &&
	       accumulator->n_early < accumulator->n_nodes / NODES_PER_EARLY_ROW;
}

size_t accumulator_bytes(const Accumulator *accumulator)
{
	return (is_early(accumulator) ? 0 : accumulator->n_nodes * sizeof(struct slot)) +
	       accumulator->n_filled * sizeof(uint32_t) + tally_intern_bytes(&accumulator->spills);
}

static void spill(Accumulator *accumulator, const struct amount *amount)
{
	struct amount *row = tally_intern_row(&accumulator->spills,
					      tally_intern_add(&accumulator->spills, amount));

	row->count += amount->count;
	row->weight += amount->weight;
}

/* The count fits ACCUMULATOR_COUNT_BITS, so a carry out of it shows as a change of tag. */
static inline void add_small(Accumulator *accumulator, uint32_t node, uint64_t tag, uint64_t count,
			     uint64_t weight)
{
	struct slot *slot = &accumulator->slots[node];
	uint64_t had = slot->tagged_count, empty = !had;
	struct slot sum = { (had | (tag << ACCUMULATOR_COUNT_BITS & -empty)) + count,
			    slot->weight + weight };

	if (G_UNLIKELY((!empty & (had >> ACCUMULATOR_COUNT_BITS != tag)) |
		       (sum.tagged_count >> ACCUMULATOR_COUNT_BITS != tag) |
		       (sum.weight < weight))) {
		spill(accumulator, &(struct amount){ node, tag, count, weight });
		return;
	}
	*slot = sum;
	accumulator->filled[accumulator->n_filled] = node;
	accumulator->n_filled += empty;
}

static bool is_small(u128 count, u128 weight)
{
	return !(count >> ACCUMULATOR_COUNT_BITS) && weight <= UINT64_MAX;
}

bool accumulator_add(Accumulator *accumulator, const struct amount *amount)
{
	bool early = is_early(accumulator);

	if (amount->node >= accumulator->n_nodes)
		return false;
	accumulator->n_early += early;
	if (!early && is_small(amount->count, amount->weight))
		add_small(accumulator, amount->node, amount->tag, amount->count, amount->weight);
	else
		spill(accumulator, amount);
	return true;
}

/* run_next_row() and accumulator_add() in 64 bits: the inner loop of every flame graph. */
static bool add_small_run(Accumulator *accumulator, uint32_t tag, struct run *run)
{
	struct cursor steps = run->columns[COLUMN_NODES], counts = run->columns[COLUMN_COUNTS];
	const uint64_t unit = run->unit;
	uint32_t nodes[ROWS_AT_ONCE];
	uint64_t node = 0;

	while (steps.left) {
		size_t n_rows = 0;

		for (; steps.left && n_rows < ROWS_AT_ONCE; n_rows++) {
			node += unpack_small(&steps);
			if (G_UNLIKELY(node >= accumulator->n_nodes))
				return false;
			__builtin_prefetch(&accumulator->slots[node], 1);
			nodes[n_rows] = node;
		}
		for (size_t i = 0; i < n_rows; i++) {
			uint64_t count = unpack_small(&counts), weight = (count >> 1) * unit;

			if (G_UNLIKELY(count & 1))
				weight += unpack_signed(&run->columns[COLUMN_EXCESS]);
			add_small(accumulator, nodes[i], tag, count >> 1, weight);
		}
	}
	return !steps.failed && !counts.failed;
}

bool accumulator_add_run(Accumulator *accumulator, uint32_t tag, struct run *run)
{
	struct cell row;

	if (!is_early(accumulator) && is_small(run->count, run->weight))
		return add_small_run(accumulator, tag, run);
	while (run_next_row(run, &row))
		if (!accumulator_add(accumulator, &(struct amount){ cell_node(row.key), tag,
								    row.count, row.weight }))
			return false;
	return true;
}

void accumulator_empty(Accumulator *accumulator)
{
	for (size_t i = 0; i < accumulator->n_filled; i++)
		accumulator->slots[accumulator->filled[i]] = (struct slot){ 0 };
	accumulator->n_filled = 0;
	tally_intern_clear(&accumulator->spills);
}
