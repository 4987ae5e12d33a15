/*
 * The source lines of addresses in Go programs, each kept once however many addresses have it. One
 * thread at a time.
 */
#pragma once

#include "tally/elf/elf.h"

#define GO_LINE_ID_BITS 24

typedef struct GoLines GoLines;

struct go_line {
	const char *inlined_name; /* "" for the function that holds the address */
	const char *file;
	uint32_t line, start_line;
	uint64_t caller; /* the id of the line that it was inlined into, or 0 */
};

GoLines *go_lines_new(void);
void go_lines_free(GoLines *lines);
/* Whether it has reached its limit, so that its owner must start a new one. */
bool go_lines_are_full(const GoLines *lines);

/* The id of the innermost line at an address. 0 unless the table gives all of its frames. */
uint32_t go_lines_read(GoLines *lines, const TallyGoTable *table, uint64_t address);
/* Borrowed until the next read. */
const struct go_line *go_lines_get(const GoLines *lines, uint32_t id);
