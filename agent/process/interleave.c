/*
 * A walk is a series of calls, each the frames that one native call of the interpreter is running.
 * A call is matched by an address inside its native frame where the runtime gives one. That also
 * finds an interpreter that the compiler has split into a hot and a cold part. Otherwise calls and
 * the frames of the interpreter's function are paired in order.
 */
#include "agent/process/interleave.h"

#define NOWHERE SIZE_MAX

struct merge {
	const struct process_runtime *runtime;
	const struct frames *native;
	size_t copied; /* of the native frames */
	size_t next;   /* the first of them that the next call can be */
	bool has_gap, is_cut;
	size_t depth;
	struct frame at[TALLY_MAX_STACK_DEPTH];
};

bool interleave_is_in_loop_frame(const struct runtime_file *file, const struct mapping *mapping)
{
	return file->jit_shares_loop_frame && mapping && mapping_is_shared_memory(mapping);
}

static bool is_interpreter(const struct process_runtime *runtime, const struct frame *frame)
{
	const struct runtime_file *file = runtime->file;

	return frame->kind == FRAME_NATIVE &&
	       (frame->address - runtime->bias - file->loop_address < file->loop_size ||
		interleave_is_in_loop_frame(file, frame->mapping));
}

static size_t count_interpreters(const struct process_runtime *runtime, const struct frames *frames)
{
	size_t count = 0;

	for (size_t i = 0; i < frames->depth; i++)
		count += is_interpreter(runtime, &frames->at[i]);
	return count;
}

bool interleave_expects_frames(const struct process_runtime *runtime, const struct frames *frames)
{
	return frames->ending != TALLY_ENDING(ROOT) || !runtime->file->loop_size ||
	       count_interpreters(runtime, frames);
}

/* The native frame of the call that has `address` in it, or of the next call if that is 0. */
static size_t find_call(const struct merge *merge, uint64_t address)
{
	const struct frames *native = merge->native;

	for (size_t i = merge->next; i < native->depth; i++) {
		uint64_t low = native->sp[i], high = i + 1 < native->depth ? native->sp[i + 1] : 0;

		if (address && low && high ? low <= address && address < high
					   : is_interpreter(merge->runtime, &native->at[i]))
			return i;
	}
	return NOWHERE;
}

/* The frame that runs the language's code for a call, so that its time is theirs. */
static size_t find_runner(const struct merge *merge, size_t call)
{
	const struct frame *at = merge->native->at;
	size_t runner = call;

	while (merge->runtime->file->loop_has_helper && runner > merge->next &&
	       at[runner - 1].kind == FRAME_NATIVE && at[runner - 1].mapping &&
	       (runner == call || mapping_is_generated(at[runner - 1].mapping)))
		runner--;
	return runner;
}

static void append(struct merge *merge, struct frame frame)
{
	if (merge->depth < TALLY_MAX_STACK_DEPTH)
		merge->at[merge->depth++] = frame;
	else
		merge->is_cut = true;
}

static void copy_native(struct merge *merge, size_t end)
{
	while (merge->copied < end)
		append(merge, merge->native->at[merge->copied++]);
}

static void copy_the_rest(struct merge *merge)
{
	copy_native(merge, merge->native->depth);
	merge->next = merge->copied;
	if (merge->native->ending != TALLY_ENDING(ROOT) && !merge->has_gap)
		append(merge, (struct frame){ .kind = FRAME_GAP });
	merge->has_gap = true;
}

/* How many calls the walk has, if none of them gives an address; else 0. */
static size_t count_unplaced_calls(const struct walk_message *walk)
{
	size_t count = 0;

	for (const struct walk_step *step = walk->steps; step < walk->steps + walk->n_steps;
	     step++) {
		if (step->is_end && step->value)
			return 0;
		count += step->is_end;
	}
	return count;
}

/* False if calls cannot be paired with native frames, so that all must go with the innermost. */
static bool align_by_count(struct merge *merge, const struct walk_message *walk)
{
	size_t calls = count_unplaced_calls(walk);

	if (!calls || walk->outcome != WALK_WHOLE || merge->native->ending != TALLY_ENDING(ROOT))
		return true;
	size_t interpreters = count_interpreters(merge->runtime, merge->native);

	/* The innermost has only just been entered, or is about to return. */
	if (interpreters == calls + 1)
		merge->next = find_call(merge, 0) + 1;
	return interpreters == calls || interpreters == calls + 1;
}

/* A cause that lies in a file is worth keeping, since the user can mend it. */
static Tally__Ending ending_with_language(Tally__Ending native)
{
	switch (native) {
	case TALLY_ENDING(MISSING):
	case TALLY_ENDING(COPY_END):
	case TALLY_ENDING(OTHER_STACK):
	case TALLY_ENDING(DEPTH):
	case TALLY_ENDING(NO_RULE):
	case TALLY_ENDING(BAD_FRAME):
		return TALLY_ENDING(LANGUAGE_ROOT);
	default:
		return native;
	}
}

bool interleave(const struct process_runtime *runtime, const struct walk_message *walk,
		interleave_frame_of frame_of, void *context, struct frames *frames)
{
	const struct walk_step *last = walk->steps + walk->n_steps;
	struct merge merge;
	bool began = false;

	memset(&merge, 0, offsetof(struct merge, at));
	merge.runtime = runtime;
	merge.native = frames;

	bool pairs = align_by_count(&merge, walk);

	for (const struct walk_step *step = walk->steps, *end; step < last; step = end + 1) {
		for (end = step; end < last && !end->is_end;)
			end++;
		if (end == step)
			continue;
		size_t call =
			pairs || !began ? find_call(&merge, end < last ? end->value : 0) : NOWHERE;

		if (call != NOWHERE) {
			copy_native(&merge, find_runner(&merge, call));
			merge.next = call + 1;
		} else if (frames->ending != TALLY_ENDING(ROOT)) {
			copy_the_rest(&merge);
		} else if (!began) {
			return false;
		}
		began = true;
		for (; step < end; step++)
			append(&merge, frame_of(context, step));
		if (end == last)
			break;
	}
	if (!began)
		return frames->ending != TALLY_ENDING(ROOT) ||
		       count_interpreters(runtime, frames) == 0;
	if (walk->outcome == WALK_WHOLE)
		copy_the_rest(&merge);
	frames->ending = merge.is_cut || walk->outcome != WALK_WHOLE
				 ? TALLY_ENDING(DEPTH)
				 : ending_with_language(frames->ending);
	frames->depth = merge.depth;
	memcpy(frames->at, merge.at, merge.depth * sizeof(*merge.at));
	return true;
}
