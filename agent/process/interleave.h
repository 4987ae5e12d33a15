/* Puts the frames of a BPF walk among a sample's native frames. */
#pragma once

#include "agent/process/runtime.h"

/* Whether the mapping has compiled code that runs in the frame of the interpreter's function. */
bool interleave_is_in_loop_frame(const struct runtime_file *file, const struct mapping *mapping);
/* Whether the sample may have been taken in the language's code, to judge by its native frames. */
bool interleave_expects_frames(const struct process_runtime *runtime, const struct frames *frames);

/* The FRAME_RUNTIME of a step. */
typedef struct frame (*interleave_frame_of)(void *context, const struct walk_step *step);

/*
 * Each frame goes just inside the native call of the interpreter that runs it. Where the native
 * stack is truncated, the rest follow a FRAME_GAP. False, with nothing changed, if the two
 * disagree.
 */
bool interleave(const struct process_runtime *runtime, const struct walk_message *walk,
		interleave_frame_of frame_of, void *context, struct frames *frames);
