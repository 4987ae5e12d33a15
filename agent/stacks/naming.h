/* The second stage of a stack: turns frames into a batch's locations, each once a window. */
#pragma once

#include "agent/stacks/acquire.h"

/*
 * Fills `locations`, innermost first, and returns how many there are: at most one for each frame.
 */
size_t name_frames(const struct stack_sources *sources, const struct frames *frames,
		   TallyBuilder *builder, uint32_t *locations);
