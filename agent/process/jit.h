/* When to look for a process's JIT map and to read on in it, within one budget for a capture. */
#pragma once

#include "agent/process/cpu_limit.h"
#include "agent/symbols/jit_map.h"

typedef struct Jit Jit;

/* Starts as zeros. */
struct jit_budget {
	GQueue open; /* those that have a map, the least recently sampled first */
	struct cpu_limit rereading;
};

Jit *jit_new(struct jit_budget *budget, const struct access *access);
void jit_free(Jit *jit);

/* Its map, as it is now; or NULL. After an exit, the process's pid is not looked up again. */
JitMap *jit_current_map(Jit *jit, bool exited);
/* What that last returned. */
const JitMap *jit_last_map(const Jit *jit);
