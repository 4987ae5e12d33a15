/* The table of language runtimes, and their state in one capture. */
#pragma once

#include "agent/process/runtime.h"

extern const struct runtime *const runtimes[RUNTIMES];

/*
 * All zeros is a capture that wants no runtime's frames. Unless it says so, a call is the worker's.
 */
struct runtime_set {
	Walkers *walkers;
	void *states[RUNTIMES];
};

/* Asks for them. `buffer_bytes` is for BPF's walks, and a power of two. */
void runtime_set_open(struct runtime_set *set, size_t buffer_bytes);
void runtime_set_close(struct runtime_set *set);

struct runtime_context runtime_set_context(struct runtime_set *set, enum runtime_id id,
					   Processes *processes, struct process *process);
/*
 * Does walkers_follow() for a runtime whose frames BPF walks, and nothing for others. Any thread.
 */
void runtime_set_follow(struct runtime_set *set, const struct record *record,
			const struct runtime_file *file, uint64_t bias, bool replaces);
