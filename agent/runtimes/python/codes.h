/* The code objects that BPF has sent notes of, for all of a capture's processes. One thread. */
#pragma once

#include "agent/bpf/walkers.h"
#include "agent/runtimes/python/lines.h"
#include "agent/runtimes/python/note.h"

typedef struct Codes Codes;

struct code {
	uint32_t serial; /* never 0 */
	uint32_t first_line;
	const char *name; /* with its module's */
	const char *path;
	struct line_table lines;
};

/* Borrows `walkers`, to have a note sent again if it had to go. */
Codes *codes_new(Walkers *walkers);
void codes_free(Codes *codes);

void codes_add(Codes *codes, const struct python_note *note, size_t size);
/*
 * The code of a frame of that thread, or NULL if it has no name. What its note lacked is read from
 * the thread's memory, once. It is borrowed until the next codes_add().
 */
const struct code *codes_use(Codes *codes, uint64_t key, const struct python_target *target,
			     uint32_t tid);
/* Code that codes_use() has just given. */
const struct code *codes_find(const Codes *codes, uint64_t key);
