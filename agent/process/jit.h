/* When to look for a process's JIT map and to read on in it, within one budget for a capture. */
#pragma once

#include "agent/process/cpu_limit.h"
#include "agent/symbols/jit_map.h"

typedef struct Jit Jit;

/* Starts as zeros. */
struct jit_budget {
	GQueue open; /* those that have a map, the least recently sampled first */
	struct cpu_limit rereading;
	bool is_patient; /* the records come from a file, so there is time to read a map whole */
};

Jit *jit_new(struct jit_budget *budget, const struct access *access);
/*
 * For a child of that process, which has the code that it had at the fork. `parent` may be NULL,
 * and so may `earlier`, which the parent has inherited itself. NULL if neither has a map.
 */
Jit *jit_new_inherited(Jit *parent, const Jit *earlier);
void jit_free(Jit *jit);

/* Its map, as it is now; or NULL. After an exit, the process's pid is not looked up again. */
JitMap *jit_current_map(Jit *jit, bool exited);
/* What that last returned. */
JitMap *jit_last_map(const Jit *jit);
