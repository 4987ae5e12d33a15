/* Infers the rule for code that has no unwind table, by following what it does to the stack. */
#pragma once

#include "agent/unwind/rule.h"
#include "tally/elf/elf.h"

/* `pc` is where the frame goes on, and `returned` says that a call comes back there. */
bool x86_infer_from_epilogue(const TallyElf *elf, uint64_t pc, bool returned, struct rule *rule);
bool arm64_infer_from_epilogue(const TallyElf *elf, uint64_t pc, bool returned, struct rule *rule);
/* For code that never returns: the rule at `address`, by a way from the start of its function. */
bool x86_infer_from_prologue(const TallyElf *elf, const struct tally_symbol *function,
			     uint64_t address, struct rule *rule);

/* The bounds of one search. */
#define INFERENCE_MAX_INSTRUCTIONS 1500
#define INFERENCE_MAX_BRANCHES 48

struct inference_targets {
	uint64_t at[INFERENCE_MAX_BRANCHES];
	unsigned count;
};

/* False if the search has been there, or may branch no more. */
static inline bool inference_add_target(struct inference_targets *targets, uint64_t target)
{
	for (unsigned i = 0; i < targets->count; i++)
		if (targets->at[i] == target)
			return false;
	if (targets->count == INFERENCE_MAX_BRANCHES)
		return false;
	targets->at[targets->count++] = target;
	return true;
}
