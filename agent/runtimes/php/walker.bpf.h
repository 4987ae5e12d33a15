/* Walks the PHP frames of the sampled process, in the kernel. */
#pragma once

#include "agent/runtimes/interpreter/function_note.bpf.h"
#include "agent/runtimes/php/objects.h"

static __always_inline const struct php_target *php_target_of(const struct walk *walk)
{
	return (const struct php_target *)walk->target.details;
}

/* Adds the steps of one frame, and moves to its caller. */
WALKER_FUNCTION int php_frame_step(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct function_walk *work = element(&function_walks, 0);

	if (!walk || !work)
		return FAILED;
	const struct php_layout *layout = &php_target_of(walk)->layout;
	struct block *block = &work->block;

	if (!read_block(memory, block, work->frame, layout->frame_previous + 8))
		return FAILED;
	/*
	 * The interpreter keeps its frame and opline in registers, and saves the opline at calls.
	 */
	uint64_t opline = walk->r14 == work->frame && !walk->message.n_steps
				  ? walk->r15
				  : field(block, layout->frame_opline);
	uint64_t function = field(block, layout->frame_function);
	bool is_top = field(block, layout->frame_flags) >> layout->top_frame_bit & 1;

	work->frame = field(block, layout->frame_previous);
	if (function && !php_read_function(memory, layout, function, block))
		return FAILED;
	/* Generators, fibers and calls from C leave frames that run nothing. */
	if (!function || (php_is_built_in(layout, block) && !field(block, layout->function_name)))
		return work->frame ? GO_ON : DONE;
	struct recent *recent = recall(walk, function);

	if (!recent->value) {
		php_fill_note(memory, layout, block, &work->note);
		recent->value = meet_function(memory, walk, &work->note);
	}
	if (!add_step(walk, (struct walk_step){ recent->value,
						php_line(memory, layout, block, opline) }) ||
	    (is_top && !php_is_built_in(layout, block) &&
	     !add_step(walk, (struct walk_step){ .is_end = true })))
		return DONE;
	return work->frame ? GO_ON : DONE;
}

WALKER_LOOP(php_walk_frames, php_frame_step, MAX_WALK_STEPS + 1)

WALKER_FUNCTION int php_walk(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct function_walk *work = element(&function_walks, 0);

	if (!walk || !work)
		return FAILED;
	const struct php_target *target = php_target_of(walk);

	/* PHP runs on its first thread. Any others are a library's. */
	if (walk->message.tid != walk->pid)
		return DONE;
	work->frame = read_word(memory, target->globals + target->layout.globals_frame);
	return work->frame ? set_outcome(walk, php_walk_frames(memory)) : DONE;
}
