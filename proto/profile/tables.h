/*
 * A profile as pprof and OTLP lay one out: mappings, functions and locations, and samples that list
 * locations. An id is a row's index plus one, and 0 is none. Every row is in use, and their order
 * does not depend on how the profile was built. Text is valid UTF-8, and borrowed from the profile.
 */
#pragma once

#include "proto/profile/layout.h"

struct table_mapping {
	const char *file, *build_id;
	uint64_t start, size, offset;
	/* The rest is no part of the key. */
	uint64_t limit; /* where the size is unknown, just past its highest address */
	bool has_files, has_lines, has_inlined;
};

struct table_function {
	const char *name, *symbol, *source_file;
	uint64_t start_line;
};

struct table_line {
	uint32_t function, line;
	uint32_t caller; /* the id of the line that it was inlined into */
};

struct table_location {
	uint64_t address;
	uint32_t mapping;
	uint32_t line; /* the id of the innermost */
	enum tally_kind kind;
};

typedef struct Tables {
	struct tally_intern mappings, functions, lines, locations;

	Layout layout;
	struct table_step *steps; /* by place */
	/* Those of the current sample: */
	GArray *stack, *labels;
	GPtrArray *leaves;
	GString *label_text;
} Tables;

Tables tables_of(const TallyProfile *profile);
void tables_clear(Tables *tables);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tables, tables_clear)

/* The row of one of the four tables that has this id. */
static inline const void *tables_row(const struct tally_intern *table, uint32_t id)
{
	return tally_intern_row(table, id - 1);
}

/* Borrowed until the next call. */
struct table_sample {
	uint64_t *locations; /* innermost first */
	size_t n_locations;
	struct tally_label_set labels;
	u128 value[TALLY_VALUES];

	size_t place, leaf;
};

/* `sample` starts as all zeros. False after the last. One side at a time. */
bool tables_next_sample(Tables *tables, enum tally_side side, struct table_sample *sample);
