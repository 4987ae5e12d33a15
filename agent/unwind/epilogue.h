/* Infers the rule for x86-64 code that has no unwind table, by following it to its return. */
#pragma once

#include "agent/unwind/rule.h"
#include "tally/elf.h"

/* `pc` is where the frame goes on, and `returned` says that a call comes back there. */
bool epilogue_infer(const TallyElf *elf, uint64_t pc, bool returned, struct rule *rule);
