/*
 * Where a language runtime's frames join a stack. After the native walk, each runtime may replace
 * native frames with its own, or put its own between them. It names them later, once a window.
 * To add a runtime, add its ID here and its row in agent/stacks/runtimes.c.
 */
#pragma once

#include "agent/process/frame.h"
#include "agent/process/process.h"

enum runtime_id { RUNTIME_JIT_MAP, RUNTIMES };

struct runtime {
	/* It may also correct the ending. It does nothing to a process that is not its own. */
	void (*add_frames)(Processes *processes, struct process *process,
			   const struct record *sample, struct frames *frames);
	/* `function` may point into `name`. False if the frame can no longer be named. */
	bool (*describe)(const struct process *process, const struct frame *frame,
			 struct tally_function *function, char name[TALLY_MAX_STRING_BYTES]);
};
