/* Cuts the lightest branches off a accumulator's tree of stacks, and keeps account of what they
 * cost. */
#pragma once

#include "collector/store/sqlite/accumulator.h"
#include "collector/store/sqlite/projection.h"
#include "collector/store/store.h"

/* What cutting takes for each node of the dictionary. */
#define CUT_BYTES_PER_NODE 16

/*
 * Keeps the heaviest `max_nodes` or somewhat fewer. Returns the accumulator's amounts by the nodes
 * of the tree instead, and appends a struct store_cut for each function that was in a cut branch.
 */
Accumulator *cut_accumulator(const Accumulator *accumulator, Projection *projection,
			     size_t max_nodes, GArray *cuts);
