#include "agent/runtimes/python/frames.h"

#include "agent/process/interleave.h"
#include "agent/runtimes/python/codes.h"
#include "agent/runtimes/python/lines.h"
#include "agent/runtimes/python/version.h"

/* A frame's ID is its code's serial number above its position. Its address is the code's key. */
#define POSITION_BITS 24

G_STATIC_ASSERT(NO_POSITION == (1 << POSITION_BITS) - 1);
G_STATIC_ASSERT(sizeof(struct python_target) <= WALK_DETAIL_WORDS * sizeof(uint64_t));

struct sampled_thread {
	Codes *codes;
	struct python_target target;
	uint32_t tid;
	bool lacks_a_name;
};

static struct python_target target_in(const struct runtime_file *file, uint64_t bias)
{
	struct python_target target = ((const struct python_file *)file)->target;

	target.runtime_state += bias;
	target.code_type += bias;
	return target;
}

static void aim(const struct runtime_file *file, uint64_t bias, struct walk_target *walk_target)
{
	struct python_target target = target_in(file, bias);

	memcpy(walk_target->details, &target, sizeof(target));
}

static struct frame frame_of(void *context, const struct walk_step *step)
{
	struct sampled_thread *thread = context;
	const struct code *code =
		codes_use(thread->codes, step->value, &thread->target, thread->tid);
	struct frame frame = { FRAME_RUNTIME, RUNTIME_PYTHON, .address = step->value };

	if (code)
		frame.id =
			(uint64_t)code->serial << POSITION_BITS | MIN(step->position, NO_POSITION);
	thread->lacks_a_name |= !code;
	return frame;
}

static void add_frames(const struct runtime_context *context, const struct record *sample,
		       struct frames *frames)
{
	const struct process_runtime *runtime = &context->process->runtime;
	const struct walk_message *walk = walkers_find(context->walkers, sample);
	struct sampled_thread thread = { context->state, target_in(runtime->file, runtime->bias),
					 sample->tid };

	if (!walk)
		frames->gap = walkers_load(context->walkers, NULL) ? TALLY_RUNTIME_GAP(MISSED)
								   : TALLY_RUNTIME_GAP(NO_BPF);
	else if (walk->outcome == WALK_FAILED ||
		 !interleave(runtime, walk, frame_of, &thread, frames) || thread.lacks_a_name)
		frames->gap = TALLY_RUNTIME_GAP(FAILED);
}

static bool describe(const struct runtime_context *context, const struct frame *frame,
		     struct frame_description *description)
{
	const struct code *code = frame->id ? codes_find(context->state, frame->address) : NULL;

	description->function =
		(struct tally_function){ TALLY_FILE(PYTHON), "", "[python]", 0, "" };
	if (!code)
		return true;
	description->function.name = code->name;
	description->function.file =
		strrchr(code->path, '/') ? strrchr(code->path, '/') + 1 : code->path;
	description->function.source_file = code->path;
	description->function.start_line = code->first_line;
	description->line = lines_find(&code->lines, code->first_line, frame->id & NO_POSITION);
	return true;
}

static void *new_state(Walkers *walkers)
{
	return codes_new(walkers);
}

static void free_state(void *codes)
{
	codes_free(codes);
}

static void take_note(void *codes, const struct note_header *note, size_t size)
{
	codes_add(codes, (const struct python_note *)note, size);
}

const struct runtime python_runtime = {
	.add_frames = add_frames,
	.describe = describe,
	.recognise = python_recognise,
	.new_state = new_state,
	.free_state = free_state,
	.aim = aim,
	.take_note = take_note,
	.command = "python",
};
