/*
 * With :p the CPU records the exact instruction of an event, but the registers and the call chain
 * are those of the interrupt, a little later. This makes that instruction the stack's leaf.
 */
#pragma once

#include "agent/stacks/acquire.h"

static inline bool precise_is_exact(const struct record *sample)
{
	return sample->misc & PERF_RECORD_MISC_EXACT_IP;
}

/* For an exact sample, once its kernel and native frames are there. */
void precise_set_leaf(struct stack_sources *sources, const struct record *sample,
		      struct frames *frames);
