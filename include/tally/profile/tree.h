/*
 * Function-level stacks before they are named: interned functions and a prefix tree over them.
 * Indexes are dense and never change. Node 0 is the empty stack, and a parent comes before its
 * children. One thread at a time.
 */
#pragma once

#include "tally/wire/batch.h"

typedef struct TallyTree TallyTree;

struct tally_tree_node {
	uint32_t parent;
	uint32_t function;
};

TallyTree *tally_tree_new(void);
void tally_tree_free(TallyTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyTree, tally_tree_free)

/* Interns a copy without its mapping. Functions that differ here may still be shown as one. */
uint32_t tally_tree_add_function(TallyTree *tree, const struct tally_function *function);
/* Interns. */
uint32_t tally_tree_add_node(TallyTree *tree, uint32_t parent, uint32_t function);
/* Appends without a look-up, for a caller with a map of its own. Equal nodes do no harm. */
uint32_t tally_tree_append_node(TallyTree *tree, uint32_t parent, uint32_t function);

/* Valid until the next addition. */
const struct tally_function *tally_tree_functions(const TallyTree *tree, size_t *n_functions);
const struct tally_tree_node *tally_tree_nodes(const TallyTree *tree, size_t *n_nodes);
size_t tally_tree_bytes(const TallyTree *tree);
