/* A source file of JavaScript. */
#pragma once

#include "agent/runtimes/v8/heap.h"

struct script {
	const char *path;   /* "" for code that was given to eval() */
	const char *module; /* what its functions' names start with */
	int32_t lines_before;
	uint32_t n_line_ends;
	const uint32_t *line_ends; /* NULL if its source could not be read, or is too large */
};

/* NULL if the word is no script. It belongs to the arena. */
const struct script *script_at(struct v8 *v8, uint64_t word);
/* The line of a character, from 1; or 0 if that is not known. */
uint32_t script_line(const struct script *script, uint32_t offset);
