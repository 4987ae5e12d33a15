/*
 * For a JIT map that is too large to keep: only the lines that cover a fixed set of sampled
 * addresses. Each address brings its whole function, so its neighbours get names too.
 */
#pragma once

#include "agent/symbols/jit_ranges.h"

typedef struct JitSampled JitSampled;

/* It has no addresses, so all that it can do is to note those that it is asked for. */
JitSampled *jit_sampled_new(size_t max_addresses);
/*
 * One to read the map into from its start. It has the addresses that `last` could not answer, and
 * then those of its functions that have been asked for most, as far as there is room.
 */
JitSampled *jit_sampled_next(const JitSampled *last, size_t max_addresses);
void jit_sampled_free(JitSampled *sampled);
size_t jit_sampled_count(const JitSampled *sampled);
/* Whether reading the map again could answer more. */
bool jit_sampled_has_misses(const JitSampled *sampled);

/* Offers it the next line. */
void jit_sampled_add(JitSampled *sampled, struct jit_range range);
bool jit_sampled_find(JitSampled *sampled, uint64_t address, uint32_t *line_offset);
