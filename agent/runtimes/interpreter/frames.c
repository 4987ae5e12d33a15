#include "agent/runtimes/interpreter/frames.h"

#include "agent/process/interleave.h"

/* A frame's ID is its code's serial number above its position. Its address is the code's key. */
#define POSITION_BITS 24

G_STATIC_ASSERT(NO_POSITION == (1 << POSITION_BITS) - 1);

struct sampled_thread {
	const struct interpreter *interpreter;
	Codes *codes;
	const struct process_runtime *runtime;
	pid_t tid;
	bool lacks_a_name;
};

void *interpreter_new_state(Walkers *walkers)
{
	return codes_new(walkers);
}

void interpreter_free_state(void *codes)
{
	codes_free(codes);
}

static struct frame frame_of(void *context, const struct walk_step *step)
{
	struct sampled_thread *thread = context;
	struct frame frame = { FRAME_RUNTIME, thread->runtime->file->runtime,
			       .address = step->value };
	g_autofree void *unread = codes_take_unread(thread->codes, step->value);

	if (unread)
		thread->interpreter->complete(thread->codes, unread, thread->runtime, thread->tid);
	const struct code *code = codes_use(thread->codes, step->value);

	if (code && *code->name)
		frame.id =
			(uint64_t)code->serial << POSITION_BITS | MIN(step->position, NO_POSITION);
	thread->lacks_a_name |= !frame.id;
	return frame;
}

void interpreter_add_frames(const struct runtime_context *context, const struct record *sample,
			    struct frames *frames)
{
	const struct process_runtime *runtime = &context->process->runtime;
	const struct walk_message *walk = walkers_find(context->walkers, sample);
	struct sampled_thread thread = { context->runtime->interpreter, context->state, runtime,
					 (pid_t)sample->tid };

	if (!walk)
		frames->gap = walkers_load(context->walkers, NULL) ? TALLY_RUNTIME_GAP(MISSED)
								   : TALLY_RUNTIME_GAP(NO_BPF);
	else if (walk->outcome == WALK_FAILED ||
		 !interleave(runtime, walk, frame_of, &thread, frames) || thread.lacks_a_name)
		frames->gap = TALLY_RUNTIME_GAP(FAILED);
}

bool interpreter_describe(const struct runtime_context *context, const struct frame *frame,
			  struct frame_description *description)
{
	const struct interpreter *interpreter = context->runtime->interpreter;
	const struct code *code = frame->id ? codes_use(context->state, frame->address) : NULL;
	uint32_t position = frame->id & NO_POSITION;

	description->function =
		(struct tally_function){ interpreter->kind, "", interpreter->unknown_file, 0, "" };
	if (!code)
		return true;
	description->function.name = code->name;
	if (*code->path)
		description->function.file = basename(code->path);
	description->function.source_file = code->path;
	description->function.start_line = code->first_line;
	if (position != NO_POSITION)
		description->line =
			interpreter->find_line ? interpreter->find_line(code, position) : position;
	return true;
}
