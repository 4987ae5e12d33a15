/* What unwinding and PLT names share of arm64's encoding. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `count` bits of an instruction, from bit `low`. */
static inline uint32_t arm64_field(uint32_t instruction, unsigned low, unsigned count)
{
	return instruction >> low & ((1U << count) - 1);
}

static inline int64_t arm64_signed_field(uint32_t instruction, unsigned low, unsigned count)
{
	int64_t sign = INT64_C(1) << (count - 1);

	return (arm64_field(instruction, low, count) ^ sign) - sign;
}

static inline bool arm64_is_call(uint32_t instruction)
{
	return (instruction & 0xfc000000) == 0x94000000 || /* BL */
	       (instruction & 0xfeff0000) == 0xd63f0000;   /* BLR, and its authenticating forms */
}
