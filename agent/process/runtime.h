/*
 * Where a language runtime's frames join a stack. After the native walk, the process's runtime may
 * replace native frames with its own, or put its own between them. It names them later, once a
 * window. To add a runtime, add its ID to runtime_id.h and its row to agent/stacks/runtimes.c.
 */
#pragma once

#include "agent/bpf/walkers.h"
#include "agent/process/frame.h"
#include "agent/process/process.h"
#include "agent/process/runtime_id.h"
#include "agent/unwind/walk.h"

/* What a runtime works with, for one sample. */
struct runtime_context {
	const struct runtime *runtime;
	Processes *processes;
	struct process *process;
	Walkers *walkers; /* NULL if runtimes are off */
	void *state;	  /* its own, for this capture */
};

struct frame_description {
	struct tally_function function; /* may point into `name` */
	uint32_t line;
	bool inlined;
	char name[TALLY_MAX_STRING_BYTES];
};

/* Only the first two are required. */
struct runtime {
	/*
	 * Called for a process that has the runtime, in a supported version. It may correct the
	 * ending. It sets the frames' `gap` if it could not do its work.
	 */
	void (*add_frames)(const struct runtime_context *context, const struct record *sample,
			   struct frames *frames);
	/* False if the frame can no longer be named. `line` and `inlined` start at 0. */
	bool (*describe)(const struct runtime_context *context, const struct frame *frame,
			 struct frame_description *description);

	/*
	 * NULL unless the file holds this runtime. The result is one block for g_free(), and may be
	 * the start of a larger struct. The caller fills in `runtime` and the segment. Any thread.
	 */
	struct runtime_file *(*recognise)(const TallyElf *elf);
	/* Its state for one capture, which is made when it is first needed. */
	void *(*new_state)(Walkers *walkers);
	void (*free_state)(void *state);

	/* For frames that BPF walks: fills in the details for a process. Any thread. */
	void (*aim)(const struct runtime_file *file, uint64_t bias, struct walk_target *target);
	void (*take_note)(void *state, const struct note_header *note, size_t size);
	const struct interpreter *interpreter;
	const char *command; /* how its usual command's name starts, as a hint to load BPF early */

	/*
	 * For a runtime that unwinds the code that it generates. The native walk asks the first
	 * about each address in generated code, and leaves those that it claims to the second.
	 */
	bool (*has_code)(const struct runtime_context *context, const struct record *sample,
			 uint64_t address);
	enum step (*step)(const struct runtime_context *context, const struct frame_step *step);
};
