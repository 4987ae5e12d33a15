#include "agent/stacks/precise.h"

/* Where the function that holds a native frame starts, in its file; 0 in code that has no file. */
static uint64_t start_of(struct stack_sources *sources, const struct frame *frame)
{
	struct code_location code = { sources->process->pid,
				      frame->mapping,
				      { .address = frame->address, .returned = frame->returned } };
	const struct address_info *info = address_cache_get(sources->addresses, &code);

	return info ? info->address - info->into_function : 0;
}

static bool share_a_function(struct stack_sources *sources, const struct frame *a,
			     const struct frame *b)
{
	if (a->kind != b->kind || a->mapping != b->mapping)
		return false;
	return a->kind == FRAME_KERNEL
		       ? kernel_stack_is_one_function(sources->kernel, a->address, b->address)
		       : start_of(sources, a) == start_of(sources, b);
}

/* Moves the frames from `first` on so that they start at `to`. */
static void shift(struct frames *frames, size_t first, size_t to)
{
	size_t n_frames = MIN(frames->depth - first, TALLY_MAX_STACK_DEPTH - to);

	if (n_frames < frames->depth - first)
		frames->ending = TALLY_ENDING(DEPTH);
	memmove(frames->at + to, frames->at + first, n_frames * sizeof(*frames->at));
	memmove(frames->sp + to, frames->sp + first, n_frames * sizeof(*frames->sp));
	frames->depth = to + n_frames;
}

/* By the interrupt, the code may have stayed in its function, called another, or returned. */
void precise_set_leaf(struct stack_sources *sources, const struct record *sample,
		      struct frames *frames)
{
	bool in_kernel = (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	struct frame leaf = { .kind = in_kernel ? FRAME_KERNEL : FRAME_NATIVE,
			      .address = sample->sample.ip };

	if (!in_kernel)
		leaf.mapping = maps_find(sources->process->maps, leaf.address);
	if (!frames->depth || !share_a_function(sources, &leaf, &frames->at[0])) {
		bool has_called =
			frames->depth > 1 && share_a_function(sources, &leaf, &frames->at[1]);

		shift(frames, has_called, !has_called);
	}
	frames->at[0] = leaf;
}
