/* What the agent and the BPF program of iterator.h share. Both compile this header. */
#pragma once

#include "agent/bpf/protocol.h"
#include "agent/labels/thread_state.h"

#define LOOK_MAX_MEMBERS 16384
#define LOOK_MAX_STACK_BYTES 65536
#define LOOK_KERNEL_FRAMES 127
/* Enough for the general registers at the start of either architecture's struct pt_regs. */
#define LOOK_REGISTERS 34
#define LOOK_SLOTS 65536
#define LOOK_OUTPUT_BYTES (128 * 1024)
#define LOOK_PAGE_BYTES 4096

/* One thread, as a look found it. */
struct sighting {
	uint32_t
		size; /* with the struct sighted_stack that follows, if the thread has run lately */
	uint32_t pid, tid;
	uint32_t state;
	uint64_t time_ns, start_ns, cgroup_id;
	uint64_t running_ns, runnable_ns; /* the scheduler's totals over the thread's life */
	uint64_t fingerprint;		  /* changes whenever the thread runs */
};

struct sighted_stack {
	uint32_t has_registers;
	uint32_t woke; /* before all was read. What is here was read while it still waited */
	uint32_t n_frames, stack_bytes;
	uint64_t walk_bytes;
	uint64_t registers[LOOK_REGISTERS];
	uint64_t frames[LOOK_KERNEL_FRAMES];
	uint8_t bytes[]; /* the user stack, and then a struct walk_message */
};

#define LOOK_MAX_WALK_BYTES                                                                        \
	(sizeof(struct walk_message) + MAX_WALK_STEPS * sizeof(struct walk_step))
#define LOOK_MAX_SIGHTING_BYTES                                                                    \
	(sizeof(struct sighting) + sizeof(struct sighted_stack) + LOOK_MAX_STACK_BYTES +           \
	 LOOK_PAGE_BYTES + LOOK_MAX_WALK_BYTES)

enum look_scope { LOOK_AT_HOST, LOOK_AT_CGROUP, LOOK_AT_PROCESSES, LOOK_AT_THREADS };

struct look_settings {
	uint32_t scope;
	uint32_t stack_bytes, sp_register;
	uint64_t cgroup_id;
	uint64_t children_since_ns; /* a member's child joins if it started after this */
};

/* The program's one variable, which the agent maps. */
struct look_memory {
	struct look_settings settings;
	/*
	 * By thread ID: the fingerprint of a stack that the agent has, and that need not be read.
	 */
	uint64_t fingerprints[LOOK_SLOTS];
	uint64_t used; /* of `output`, which holds sightings */
	uint8_t output[LOOK_OUTPUT_BYTES + LOOK_MAX_SIGHTING_BYTES];
};
