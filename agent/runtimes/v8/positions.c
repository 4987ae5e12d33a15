#include "agent/runtimes/v8/positions.h"

#define OFFSET_BITS 30

struct position position_unpack(uint64_t packed)
{
	/* The lowest bit marks a line of V8's own source. */
	return (struct position){
		packed & 1 ? -1 : (int32_t)(packed >> 1 & ((1U << OFFSET_BITS) - 1)) - 1,
		(int32_t)(packed >> (1 + OFFSET_BITS) & UINT16_MAX) - 1,
	};
}

/*
 * Each entry has a step in the code and one in the position, as zigzag varints. The
 * first step's sign is only a flag.
 */
struct position positions_find(struct cursor table, uint64_t code_offset)
{
	uint64_t at = 0, packed = 0;

	while (table.left) {
		uint64_t code_step = cursor_varint(&table) >> 1;
		uint64_t step = cursor_varint(&table);

		/* The first entry counts from -1, which stands for the function's entry. */
		at += code_step;
		if (table.failed || at > code_offset + 1)
			break;
		packed += (step >> 1) ^ -(step & 1);
	}
	return position_unpack(packed);
}
