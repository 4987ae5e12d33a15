/* What the two halves of the reader of Go's table share. */
#pragma once

#include "tally/elf/elf.h"

#define GO_MODULE_WORDS 25

/* A function's record. Its tables are offsets into `values`, and 0 where it has none. */
struct go_function {
	uint64_t start, size;
	uint32_t name, unit;
	uint32_t start_line; /* 0 before Go 1.20 */
	uint32_t sp_deltas, files, lines, inline_indexes;
	uint32_t inlined_calls; /* an offset from `function_data`; UINT32_MAX for none */
	uint8_t flags;
};

struct TallyGoTable {
	const TallyElf *elf;
	unsigned instruction_bytes;
	bool is_1_18; /* or 1.19, whose records have no start lines */
	uint64_t n_functions, text;
	uint32_t text_bytes;
	Elf64_Shdr names, files;
	uint64_t units, values, functions; /* file offsets */
	uint64_t function_data;		   /* an address; 0 if it was not found */
	struct go_function *last; /* that was found, since one address is asked about thrice */
};

bool go_table_function(const TallyGoTable *table, uint64_t address, struct go_function *function);
bool go_table_function_number(const TallyGoTable *table, uint64_t number,
			      struct go_function *function);
/* What one of the function's tables says of an address. */
bool go_table_value(const TallyGoTable *table, const struct go_function *function, uint32_t offset,
		    uint64_t address, int32_t *value);
/* Picks `function_data` from the words of the runtime's moduledata, which start at its `text`. */
uint64_t go_lines_find_data(const TallyGoTable *table, const uint64_t module[GO_MODULE_WORDS]);
