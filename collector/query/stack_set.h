/*
 * The stacks of a selection as the store gives them: a tree whose functions are not yet named, and
 * for each process the weights of its nodes. They are collected first so that uploaded symbols can
 * be looked up all at once.
 */
#pragma once

#include "collector/query/selection.h"
#include "tally/base/intern.h"

struct stack_set_location {
	uint32_t function; /* in the tree */
	uint32_t mapping;
	uint64_t address;
	uint32_t line, inlined; /* as a language's runtime or an import gave them */
};

/* The samples of one process, or those of them that have one set of labels. */
struct stack_set_process {
	char *comm;
	char *labels; /* as in tally/profile/labels.h */
	GArray *rows; /* struct store_weight, at most one for each node */
};

typedef struct StackSet {
	const Selection *selection;
	struct store_measure measure;
	/* The labels that samples keep, NULL-terminated. NULL is all, of raw batches only. */
	const char *const *by;
	TallyTree *tree;
	GPtrArray *processes;
	struct tally_intern locations;
	struct tally_intern mappings; /* struct tally_mapping */

	GHashTable *process_indexes; /* plus one */
	GHashTable *text;	     /* of the mappings */
	size_t text_bytes;
	GArray *first_rows;		  /* struct first_row, by node */
	struct tally_intern further_rows; /* struct further_row */
	size_t n_rows;
} StackSet;

/* Its samples keep no labels until `by` is changed. */
StackSet stack_set_new(const Selection *selection, struct store_measure measure);
void stack_set_clear(StackSet *stacks);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StackSet, stack_set_clear)

bool stack_set_read_functions(StackSet *stacks, GError **error);
/* Reads raw batches instead. Each node's `function` is then an index into `locations`. */
bool stack_set_read_locations(StackSet *stacks, GError **error);

size_t stack_set_bytes(const StackSet *stacks);
