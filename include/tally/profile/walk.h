/*
 * Adds up what functions cost over the stacks of a prefix tree: self where a stack ends in one, and
 * total once for each stack that holds it, however often it recurs there.
 *
 * The caller numbers the functions that it cares about from 0, giving one number, or slot, to all
 * that are shown under one name. One thread at a time.
 */
#pragma once

#include "tally/profile/tree.h"

#define TALLY_NO_SLOT UINT32_MAX

struct tally_cost {
	u128 self, total;
};

typedef struct TallyCostWalk TallyCostWalk;

TallyCostWalk *tally_cost_walk_new(size_t n_slots);
void tally_cost_walk_free(TallyCostWalk *walk);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyCostWalk, tally_cost_walk_free)

/*
 * Learns the nodes that the tree has gained since the last call. `slots` has a slot or
 * TALLY_NO_SLOT for each of the tree's functions. If it is NULL, each function is its own slot.
 */
void tally_cost_walk_extend(TallyCostWalk *walk, const struct tally_tree_node *nodes,
			    size_t n_nodes, const uint32_t *slots);
/* Adds `value` for the stack that ends at `node` to `costs`, which has one for each slot. */
void tally_cost_walk_add(TallyCostWalk *walk, uint32_t node, u128 value, struct tally_cost *costs);
