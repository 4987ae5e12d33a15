/* The second stage of a stack: turns frames into a batch's locations, each once a window. */
#pragma once

#include "agent/stacks/acquire.h"

/*
 * Fills `locations`, innermost first, and returns how many there are. A frame of Go has one more
 * for each call that was inlined there, which may truncate the stack and change its ending.
 */
size_t name_frames(const struct stack_sources *sources, struct frames *frames,
		   TallyBuilder *builder, uint32_t *locations);
