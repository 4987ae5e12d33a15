/* What the runtimes whose frames BPF walks have in common. The state of each is a Codes. */
#pragma once

#include "agent/process/runtime.h"
#include "agent/runtimes/interpreter/codes.h"

struct interpreter {
	Tally__FileKind kind;
	const char *unknown_file; /* of a frame that has no name */
	/* Reads what a note lacked from the thread's memory, and adds the code again. */
	void (*complete)(Codes *codes, void *unread, const struct process_runtime *runtime,
			 pid_t tid);
	/* NULL if a step's position is its line. */
	uint32_t (*find_line)(const struct code *code, uint32_t position);
};

void *interpreter_new_state(Walkers *walkers);
void interpreter_free_state(void *codes);
void interpreter_add_frames(const struct runtime_context *context, const struct record *sample,
			    struct frames *frames);
bool interpreter_describe(const struct runtime_context *context, const struct frame *frame,
			  struct frame_description *description);
