/* Walks a sample's user stack. It stops, with the reason, rather than give a frame it doubts. */
#pragma once

#include "agent/perf/record.h"
#include "agent/unwind/rules.h"

enum step { STEP_TAKEN, STEP_PAST_COPY, STEP_IMPOSSIBLE };

/* From one frame to its caller, whose return address, stack pointer and frame pointer it sets. */
struct frame_step {
	struct code_point point;
	const struct stack_copy *stack;
	const struct registers *now;
	struct registers *caller;
};

/* What the walk asks about the process. These addresses are the process's own. */
struct walk_code {
	void *context;
	/* False if no code is mapped there. */
	bool (*rule)(void *context, struct code_point point, struct rule *rule);
	/* The entry behind a RULE_COMPLEX, and the address in the file's terms. */
	bool (*entry)(void *context, struct code_point point, struct cfi_entry *entry,
		      uint64_t *address);
	/* True also where the code cannot be read, as a JIT's cannot. */
	bool (*follows_call)(void *context, struct code_point point);
	/* Applies a RULE_RUNTIME. */
	enum step (*step)(void *context, const struct frame_step *step);
};

struct walk_frames {
	struct code_point *points; /* innermost first */
	size_t depth, max_depth;
	uint64_t *sp; /* NULL, or for each point its stack pointer, or 0 where that is not known */
};

/* One side of the kernel's call chain. `context` is PERF_CONTEXT_KERNEL or PERF_CONTEXT_USER. */
const uint64_t *walk_chain(const struct record_sample *sample, uint64_t context, size_t *length);

/* False if the task had no user side. */
bool walk_user_pc(const struct record *sample, uint64_t *pc);
bool walk_user_sp(const struct record_sample *sample, uint64_t *sp);

/* Gives at least the frame at `pc`. A sample with no stack copy is walked by its chain alone. */
Tally__Ending walk_stack(const struct record_sample *sample, uint64_t pc,
			 const struct walk_code *code, struct walk_frames *frames);
