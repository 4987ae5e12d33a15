/* A builder's tables, in order of arrival. builder.c fills them and layout.c sorts them for the
 * wire. */
#pragma once

#include "tally/base/arena.h"
#include "tally/base/intern.h"
#include "tally/wire/builder.h"

/* Text is interned, so equal text has equal pointers and a row can be compared as bytes. */
struct file_row {
	uint64_t kind;
	const char *build_id, *name;
	struct tally_mapping mapping;
};

struct function_row {
	uint32_t file, start_line;
	uint64_t start;
	const char *name, *source_file;
};

struct location_row {
	uint32_t function;
	uint32_t line : 31, inlined : 1;
	uint64_t offset;
};

struct sample_row {
	uint16_t reading, ending;
	uint32_t node, label_set;
	int32_t cpu;
	/* The rest is not part of the key. */
	uint64_t count, weight;
	double spread; /* the sum of each sample's squared distance from the row's mean weight */
};

struct estimated_row {
	uint32_t reading, label_set;
	uint64_t weight; /* not part of the key */
};

struct gap_row {
	uint32_t reading, label_set;
	uint64_t cause;
	uint64_t count; /* not part of the key */
};

struct count_row {
	unsigned reading;
	struct tally_count count;
};

struct TallyBuilder {
	GStringChunk *text;
	struct tally_intern texts; /* finds it by its hash */
	size_t text_bytes;
	struct tally_intern files, functions, locations, keys, samples, estimated, gaps;
	struct tally_intern label_sets; /* a value for each of the message's label_names */
	GArray *counts;			/* of struct count_row */
	struct tally_node *nodes;	/* node 0, the empty stack, is not counted in `n_nodes` */
	uint32_t n_nodes, node_room;
	struct tally_intern branches; /* finds the nodes that do not follow their parent */
	uint32_t last_file;
	GPtrArray *readings;
	TallyArena *arena;
	Tally__Batch message;
};

/* Frees all that only serves adding. */
void builder_drop_tables(TallyBuilder *builder);
