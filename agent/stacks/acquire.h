/* The first stage of a stack: finds a sample's frames, kernel, native and runtimes', in order. */
#pragma once

#include "agent/process/process.h"
#include "agent/stacks/address_cache.h"
#include "agent/stacks/kernel_stack.h"
#include "agent/stacks/runtimes.h"

/* What both stages work with, for one sample. */
struct stack_sources {
	Processes *processes;
	struct process *process;
	AddressCache *addresses;
	KernelStack *kernel;
	struct runtime_set *runtimes;
	struct code_point *walked; /* room for TALLY_MAX_STACK_DEPTH */
};

void acquire_frames(struct stack_sources *sources, const struct record *sample,
		    struct frames *frames);
