/* Steps from a frame of V8's code to its caller. Every frame that is whole keeps rbp. */
#pragma once

#include "agent/process/runtime.h"
#include "agent/runtimes/v8/site.h"

/* False if the frame is a stub's, or is not in the copy. */
bool js_frame_read(const struct stack_copy *stack, uint64_t fp, struct js_frame *frame);
/* `has_frame` is set unless rbp is known to be the caller's. */
enum step v8_step(struct v8 *v8, const struct process *process, const struct frame_step *step,
		  bool *has_frame);
