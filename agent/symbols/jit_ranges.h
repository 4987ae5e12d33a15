/* Which line of a JIT map covers each address, for a map that is small enough to keep whole. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Some or all of the code that one line names. */
struct jit_range {
	uint64_t start;
	uint32_t size;
	uint32_t line_offset; /* in the file */
};

typedef struct JitRanges JitRanges;

JitRanges *jit_ranges_new(void);
void jit_ranges_free(JitRanges *ranges);
/* At most. */
size_t jit_ranges_count(const JitRanges *ranges);

/* It hides whatever it overlaps. */
void jit_ranges_add(JitRanges *ranges, struct jit_range range);
bool jit_ranges_find(const JitRanges *ranges, uint64_t address, uint32_t *line_offset);

static inline uint64_t jit_range_end(const struct jit_range *range)
{
	return range->start + range->size;
}
