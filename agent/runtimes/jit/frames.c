#include "agent/runtimes/jit/frames.h"

/* A frame in generated code is the function on the latest line of the JIT map that covers it. */
static void add_frames(const struct runtime_context *context, const struct record *sample,
		       struct frames *frames)
{
	JitMap *map = NULL;

	for (struct frame *frame = frames->at; frame < frames->at + frames->depth; frame++) {
		if (frame->kind != FRAME_NATIVE || !frame->mapping ||
		    !mapping_is_generated(frame->mapping))
			continue;
		if (!map && !(map = processes_jit_map(context->processes, context->process)))
			return;
		frame->id = jit_map_find(map, frame->address);
		if (frame->id) {
			frame->kind = FRAME_RUNTIME;
			frame->runtime = RUNTIME_JIT_MAP;
		}
	}
}

static bool describe(const struct runtime_context *context, const struct frame *frame,
		     struct frame_description *description)
{
	description->function =
		(struct tally_function){ TALLY_FILE(JIT), "", "[jit]", 0, description->name };
	return jit_map_read_name(jit_last_map(context->process->jit), frame->id, frame->address,
				 description->name);
}

const struct runtime jit_runtime = { add_frames, describe };
