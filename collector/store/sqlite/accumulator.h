/*
 * Sums by node and tag, where a tag is a small number that stands for a group. Most stacks belong
 * to one process, so each node has a slot in an array for the first tag that comes. Other tags,
 * and sums that outgrow a slot, spill into a hash table. So do the first rows, since a few rows
 * spread over a large dictionary would touch every page of the array.
 */
#pragma once

#include "collector/store/sqlite/cells.h"
#include "tally/base/intern.h"

#define ACCUMULATOR_COUNT_BITS 40
#define ACCUMULATOR_MAX_TAG ((1U << (64 - ACCUMULATOR_COUNT_BITS)) - 1) /* the least is 1 */

struct slot {
	uint64_t tagged_count; /* 0 while it is empty */
	uint64_t weight;
};

struct amount {
	uint32_t node, tag; /* a spill's key */
	u128 count, weight;
};

typedef struct Accumulator {
	struct slot *slots;
	uint32_t *filled; /* the nodes whose slots are not empty */
	size_t n_nodes, n_filled, room;
	size_t n_early;		    /* rows that went to the hash table for being among the first */
	struct tally_intern spills; /* of struct amount */
} Accumulator;

Accumulator *accumulator_new(void);
void accumulator_free(Accumulator *accumulator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Accumulator, accumulator_free)

/* Makes room for the nodes below `n_nodes`. */
void accumulator_extend(Accumulator *accumulator, size_t n_nodes);
size_t accumulator_bytes(const Accumulator *accumulator);

/* Each is false for a node that it has no room for. */
bool accumulator_add(Accumulator *accumulator, const struct amount *amount);
bool accumulator_add_run(Accumulator *accumulator, uint32_t tag, struct run *run);

static inline struct amount accumulator_slot(const Accumulator *accumulator, uint32_t node)
{
	const struct slot *slot = &accumulator->slots[node];

	return (struct amount){ node, slot->tagged_count >> ACCUMULATOR_COUNT_BITS,
				slot->tagged_count & ((UINT64_C(1) << ACCUMULATOR_COUNT_BITS) - 1),
				slot->weight };
}

/* Its amounts are numbered from 0: the slots that are filled, and then the spills. */
static inline size_t accumulator_size(const Accumulator *accumulator)
{
	return accumulator->n_filled + accumulator->spills.n_rows;
}

static inline struct amount accumulator_amount(const Accumulator *accumulator, size_t number)
{
	if (number < accumulator->n_filled)
		return accumulator_slot(accumulator, accumulator->filled[number]);
	return *(const struct amount *)tally_intern_row(&accumulator->spills,
							number - accumulator->n_filled);
}

void accumulator_empty(Accumulator *accumulator);
