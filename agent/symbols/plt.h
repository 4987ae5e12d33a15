/* Names a PLT entry by the slot that it jumps through, which no linker's layout can confuse. */
#pragma once

#include "tally/elf/elf.h"

/*
 * Gives the entry's start, and the name of its target. For an indirect function of the same file
 * the name is "", and `*resolver` is the address that has it.
 */
bool plt_find(const TallyElf *elf, uint64_t address, struct tally_symbol *symbol,
	      uint64_t *resolver);
