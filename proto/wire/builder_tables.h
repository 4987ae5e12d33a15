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
};

struct function_row {
	uint64_t file, start;
	const char *name;
};

struct location_row {
	uint64_t function, offset;
};

struct sample_row {
	uint16_t reading, ending;
	uint32_t node, context;
	int32_t cpu;
	uint64_t count, weight; /* not part of the key */
};

struct TallyBuilder {
	GStringChunk *text;
	GHashTable *known_text;
	size_t text_bytes;
	struct tally_intern files, functions, locations, keys, contexts, samples;
	struct tally_intern nodes; /* of struct tally_node; row 0 is node 1 */
	uint32_t last_file;
	GPtrArray *readings;
	TallyArena *arena;
	Tally__Batch message;
};

/* Frees all that only serves adding. */
void builder_drop_tables(TallyBuilder *builder);
