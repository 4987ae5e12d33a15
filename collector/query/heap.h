/*
 * Stacks as they come out of the store: a tree without its final names, and for each process the
 * weights of its nodes. They wait here so that late symbols are asked for all at once.
 */
#pragma once

#include "collector/query/selection.h"
#include "tally/base/intern.h"

struct heap_location {
	uint64_t function; /* in the tree */
	uint64_t address;
};

struct heap_process {
	char *comm;
	GArray *rows; /* struct store_weight, at most one for each node */
};

typedef struct Heap {
	const Selection *selection;
	TallyTree *tree;
	GPtrArray *processes;
	GArray *cuts; /* struct store_cut */
	struct tally_intern locations;

	GHashTable *process_of_comm; /* an index plus one */
	GArray *owners;
	struct tally_intern guests;
	size_t n_rows;
} Heap;

Heap heap_new(const Selection *selection);
void heap_clear(Heap *heap);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Heap, heap_clear)

bool heap_read_functions(Heap *heap, GError **error);
/* From raw batches. What each node of the tree calls its function is then one of `locations`. */
bool heap_read_locations(Heap *heap, GError **error);

size_t heap_bytes(const Heap *heap);
