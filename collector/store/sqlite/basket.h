/* Sums weights by the nodes of one dictionary, and hands them over as nodes of a query's tree. */
#pragma once

#include "collector/store/sqlite/dictionary.h"
#include "collector/store/store.h"

typedef struct Basket Basket;

/* Without a tree all nodes count as 0. `shared` if other dictionaries add to the same tree. */
Basket *basket_new(const Dictionary *dictionary, TallyTree *tree, bool shared);
void basket_free(Basket *basket);

/* Makes room for the nodes and functions of an extent. */
void basket_extend(Basket *basket, struct extent extent);
size_t basket_bytes(const Basket *basket);

/* Each is false for a node outside the extent. */
bool basket_add_cell(Basket *basket, const struct cell *cell);
bool basket_add_run(Basket *basket, struct run *run);

/* Empties it. The rows are valid until the next call. */
const struct store_weight *basket_take(Basket *basket, size_t *n_rows);
