/* Carries a dictionary's nodes and functions into a query's tree, as they are first needed. */
#pragma once

#include "collector/store/sqlite/dictionary.h"

typedef struct Projection {
	const Dictionary *dictionary;
	TallyTree *tree;
	bool shared; /* other dictionaries add to the same tree */
	struct extent extent, room;
	uint32_t *nodes, *functions; /* in the tree, plus one; 0 until they are there */
} Projection;

Projection *projection_new(const Dictionary *dictionary, TallyTree *tree, bool shared);
void projection_free(Projection *projection);

/* Makes room for the nodes and functions of an extent. */
void projection_extend(Projection *projection, struct extent extent);

uint32_t projection_node(Projection *projection, uint32_t node);
