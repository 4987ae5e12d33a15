/* Enough of x86-64's encoding to step over any instruction and see what it does to the stack. */
#pragma once

#include "tally/base/cursor.h"

#define X86_MAX_INSTRUCTION_BYTES 15
#define X86_NO_REGISTER 0xff
#define X86_RIP 16

enum { X86_RBX = 3, X86_RSP = 4, X86_RBP = 5 };

struct x86_instruction {
	uint8_t size;
	uint16_t opcode; /* 0x100 more in the 0F map, 0x200 in any other, and for vector forms */
	bool wide;	 /* REX.W */
	uint8_t reg;	 /* ModRM's first operand, or the register in the opcode */
	uint8_t direct;	 /* its second, if that is a register */
	uint8_t base;	 /* otherwise its base, if there is no index */
	int32_t displacement;
	int64_t immediate;
};

bool x86_decode(struct cursor code, struct x86_instruction *instruction);
