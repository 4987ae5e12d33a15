/* The user side of a sample's stack: walked, and then named. */
#pragma once

#include "agent/process/process.h"
#include "agent/process/site.h"
#include "tally/wire/builder.h"

/* Innermost first. */
struct locations {
	uint32_t at[TALLY_MAX_STACK_DEPTH];
	size_t depth;
	struct code_point walked[TALLY_MAX_STACK_DEPTH]; /* room for the walk */
};

struct user_stack {
	Images *images;
	Sites *sites;
	Processes *processes;
	struct process *process;
	TallyBuilder *builder;
};

/* Appends the frames from `pc` outward, and says why they end. */
Tally__Ending user_stack_add(struct user_stack *stack, const struct record_sample *sample,
			     uint64_t pc, struct locations *locations);
