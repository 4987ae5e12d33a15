/*
 * Sums by node and tag, where a tag is a small number that stands for a group. Most stacks belong
 * to one process, so each node has a slot in an array for the first tag that comes. Other tags,
 * and sums that outgrow a slot, spill into a hash table.
 */
#pragma once

#include "collector/store/sqlite/cells.h"
#include "tally/base/intern.h"

#define PILE_COUNT_BITS 40
#define PILE_MAX_TAG ((1U << (64 - PILE_COUNT_BITS)) - 1) /* the least is 1 */

struct slot {
	uint64_t tagged_count; /* 0 while it is empty */
	uint64_t weight;
};

struct amount {
	uint32_t node, tag; /* a spill's key */
	u128 count, weight;
};

typedef struct Pile {
	struct slot *slots;
	uint32_t *filled; /* the nodes whose slots are not empty */
	size_t n_nodes, n_filled, room;
	struct tally_intern spills; /* of struct amount */
} Pile;

Pile *pile_new(void);
void pile_free(Pile *pile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pile, pile_free)

/* Makes room for the nodes below `n_nodes`. */
void pile_extend(Pile *pile, size_t n_nodes);
size_t pile_bytes(const Pile *pile);

/* Each is false for a node that it has no room for. */
bool pile_add(Pile *pile, const struct amount *amount);
bool pile_add_run(Pile *pile, uint32_t tag, struct run *run);

static inline struct amount pile_slot(const Pile *pile, uint32_t node)
{
	const struct slot *slot = &pile->slots[node];

	return (struct amount){ node, slot->tagged_count >> PILE_COUNT_BITS,
				slot->tagged_count & ((UINT64_C(1) << PILE_COUNT_BITS) - 1),
				slot->weight };
}

/* Its amounts are numbered from 0: the slots that are filled, and then the spills. */
static inline size_t pile_size(const Pile *pile)
{
	return pile->n_filled + pile->spills.n_rows;
}

static inline struct amount pile_amount(const Pile *pile, size_t number)
{
	if (number < pile->n_filled)
		return pile_slot(pile, pile->filled[number]);
	return *(const struct amount *)tally_intern_row(&pile->spills, number - pile->n_filled);
}

void pile_empty(Pile *pile);
