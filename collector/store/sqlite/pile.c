#include "collector/store/sqlite/pile.h"

#include "collector/store/sqlite/pages.h"

/* The slots of this many rows are fetched from memory together. */
#define ROWS_AT_ONCE 64

Pile *pile_new(void)
{
	Pile *pile = g_new0(Pile, 1);

	tally_intern_init(&pile->spills, 2 * sizeof(uint32_t), sizeof(struct amount));
	pile_extend(pile, 1);
	return pile;
}

void pile_free(Pile *pile)
{
	g_free(pile->slots);
	g_free(pile->filled);
	tally_intern_clear(&pile->spills);
	g_free(pile);
}

void pile_extend(Pile *pile, size_t n_nodes)
{
	struct slot *slots;

	pile->n_nodes = MAX(pile->n_nodes, n_nodes);
	if (n_nodes <= pile->room)
		return;
	/* Fresh zeros cost nothing until they are touched. */
	pile->room += n_nodes;
	slots = pages_new0(pile->room, sizeof(*slots));
	for (size_t i = 0; i < pile->n_filled; i++)
		slots[pile->filled[i]] = pile->slots[pile->filled[i]];
	g_free(pile->slots);
	pile->slots = slots;
	pile->filled = g_renew(uint32_t, pile->filled, pile->room + 1);
}

size_t pile_bytes(const Pile *pile)
{
	return pile->n_nodes * sizeof(struct slot) + pile->n_filled * sizeof(uint32_t) +
	       tally_intern_bytes(&pile->spills);
}

static void spill(Pile *pile, const struct amount *amount)
{
	struct amount *row =
		tally_intern_row(&pile->spills, tally_intern_add(&pile->spills, amount));

	row->count += amount->count;
	row->weight += amount->weight;
}

/* The count fits PILE_COUNT_BITS, so a carry out of it shows as a change of tag. */
static inline void add_small(Pile *pile, uint32_t node, uint64_t tag, uint64_t count,
			     uint64_t weight)
{
	struct slot *slot = &pile->slots[node];
	uint64_t had = slot->tagged_count, empty = !had;
	struct slot sum = { (had | (tag << PILE_COUNT_BITS & -empty)) + count,
			    slot->weight + weight };

	if (G_UNLIKELY((!empty & (had >> PILE_COUNT_BITS != tag)) |
		       (sum.tagged_count >> PILE_COUNT_BITS != tag) | (sum.weight < weight))) {
		spill(pile, &(struct amount){ node, tag, count, weight });
		return;
	}
	*slot = sum;
	pile->filled[pile->n_filled] = node;
	pile->n_filled += empty;
}

static bool is_small(u128 count, u128 weight)
{
	return !(count >> PILE_COUNT_BITS) && weight <= UINT64_MAX;
}

bool pile_add(Pile *pile, const struct amount *amount)
{
	if (amount->node >= pile->n_nodes)
		return false;
	if (is_small(amount->count, amount->weight))
		add_small(pile, amount->node, amount->tag, amount->count, amount->weight);
	else
		spill(pile, amount);
	return true;
}

/* run_next_row() and pile_add() in 64 bits: the inner loop of every flame graph. */
static bool add_small_run(Pile *pile, uint32_t tag, struct run *run)
{
	struct cursor steps = run->columns[COLUMN_NODES], counts = run->columns[COLUMN_COUNTS];
	const uint64_t unit = run->unit;
	uint32_t nodes[ROWS_AT_ONCE];
	uint64_t node = 0;

	while (steps.left) {
		size_t n_rows = 0;

		for (; steps.left && n_rows < ROWS_AT_ONCE; n_rows++) {
			node += unpack_small(&steps);
			if (G_UNLIKELY(node >= pile->n_nodes))
				return false;
			__builtin_prefetch(&pile->slots[node], 1);
			nodes[n_rows] = node;
		}
		for (size_t i = 0; i < n_rows; i++) {
			uint64_t count = unpack_small(&counts), weight = (count >> 1) * unit;

			if (G_UNLIKELY(count & 1))
				weight += unpack_signed(&run->columns[COLUMN_EXCESS]);
			add_small(pile, nodes[i], tag, count >> 1, weight);
		}
	}
	return !steps.failed && !counts.failed;
}

bool pile_add_run(Pile *pile, uint32_t tag, struct run *run)
{
	struct cell row;

	if (is_small(run->count, run->weight))
		return add_small_run(pile, tag, run);
	while (run_next_row(run, &row))
		if (!pile_add(pile,
			      &(struct amount){ cell_node(row.key), tag, row.count, row.weight }))
			return false;
	return true;
}

void pile_empty(Pile *pile)
{
	for (size_t i = 0; i < pile->n_filled; i++)
		pile->slots[pile->filled[i]] = (struct slot){ 0 };
	pile->n_filled = 0;
	tally_intern_clear(&pile->spills);
}
