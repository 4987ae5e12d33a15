/*
 * With :p the CPU records the instruction of an event, but the registers and the call chain
 * are those of the interrupt, a little later. This makes that instruction the stack's leaf.
 */
#pragma once

#include "agent/stacks/acquire.h"

/* For a precise sample, once its kernel and native frames are there. */
void precise_set_leaf(struct stack_sources *sources, const struct record *sample,
		      struct frames *frames);
