/* Walks the Ruby frames of the sampled thread, in the kernel. They lie in an array. */
#pragma once

#include "agent/runtimes/interpreter/function_note.bpf.h"
#include "agent/runtimes/ruby/objects.h"

#define FRAME_TYPE_MASK 0x7fff0001
#define FRAME_OF_C_FUNCTION 0x55550001
#define FRAME_IS_DUMMY 0x79990001
#define FRAME_HAS_NO_BYTECODE 0x80
#define FRAME_FINISHES 0x20 /* it is the first of one native call of the interpreter */
#define MAX_STACK_WORDS (1 << 27)

struct ruby_frame {
	uint64_t pc, sp, sequence, self, environment;
};

static __always_inline const struct ruby_target *ruby_target_of(const struct walk *walk)
{
	return (const struct ruby_target *)walk->target.details;
}

WALKER_FUNCTION uint64_t ruby_method_of(target_memory memory, uint64_t environment)
{
	return ruby_find_method(memory, environment);
}

/* Fills in the note, of a C function if it has a `definition`, and else of the body in hand. */
WALKER_FUNCTION int ruby_fill_note(target_memory memory, uint64_t definition, uint64_t owner)
{
	struct walk *walk = element(&walks, 0);
	struct function_walk *work = element(&function_walks, 0);

	if (!walk || !work)
		return FAILED;
	const struct ruby_target *target = ruby_target_of(walk);

	ruby_note_owner(memory, &target->layout, owner, &work->note);
	if (definition)
		ruby_note_c_function(memory, target, definition, &work->note);
	else
		ruby_note_body(memory, &target->layout, &work->block, &work->note);
	return DONE;
}

/* `sequence` is 0 for a C function. */
WALKER_FUNCTION int ruby_add_frame(target_memory memory, uint64_t sequence, uint64_t pc,
				   uint64_t method)
{
	struct walk *walk = element(&walks, 0);
	struct function_walk *work = element(&function_walks, 0);
	uint64_t definition = 0, owner = 0;

	if (!walk || !work)
		return FAILED;
	const struct ruby_layout *layout = &ruby_target_of(walk)->layout;

	ruby_read_method(memory, method, &definition, &owner);
	if (sequence ? !ruby_read_body(memory, layout, sequence, &work->block) : !definition)
		return FAILED;
	struct recent *recent = recall(walk, mix(mix(0, sequence ?: definition), owner));

	if (!recent->value) {
		ruby_fill_note(memory, sequence ? 0 : definition, owner);
		recent->value = meet_function(memory, walk, &work->note);
	}
	struct walk_step step = { recent->value,
				  sequence ? ruby_line(memory, layout, &work->block, pc)
					   : NO_POSITION };

	return add_step(walk, step) ? GO_ON : DONE;
}

/* Adds the steps of one frame, and moves to its caller. */
WALKER_FUNCTION int ruby_frame_step(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct function_walk *work = element(&function_walks, 0);
	struct ruby_frame frame = { 0 };

	if (!walk || !work)
		return FAILED;
	if (work->frame >= work->last_frame)
		return DONE;
	if (!read_target(memory, &frame, sizeof(frame), sizeof(frame), work->frame))
		return FAILED;
	uint64_t flags = read_word(memory, frame.environment), type = flags & FRAME_TYPE_MASK;

	work->frame += ruby_target_of(walk)->layout.frame_bytes;
	if (type == FRAME_OF_C_FUNCTION)
		return ruby_add_frame(memory, 0, 0, read_word(memory, frame.environment - 16));
	if (type == FRAME_IS_DUMMY || flags & FRAME_HAS_NO_BYTECODE)
		return GO_ON;
	int progress = ruby_add_frame(memory, frame.sequence, frame.pc,
				      ruby_method_of(memory, frame.environment));

	if (progress == GO_ON && flags & FRAME_FINISHES)
		return add_step(walk, (struct walk_step){ .is_end = true }) ? GO_ON : DONE;
	return progress;
}

WALKER_LOOP(ruby_walk_frames, ruby_frame_step, MAX_WALK_STEPS + 1)

/* The thread's execution context, by way of glibc's vector of thread-local blocks; or 0. */
static __always_inline uint64_t ruby_find_context(target_memory memory, const struct walk *walk)
{
	const struct ruby_target *target = ruby_target_of(walk);
	struct {
		uint64_t module, offset;
	} index = { 0 };
	uint64_t vector = read_word(memory, walk->thread_pointer + 8);

	read_target(memory, &index, sizeof(index), sizeof(index), target->context_index);
	return read_word(memory, read_word(memory, vector + 16 * index.module) + index.offset);
}

/* A thread that is not Ruby's gets a walk with no steps. */
WALKER_FUNCTION int ruby_walk(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct function_walk *work = element(&function_walks, 0);
	struct {
		uint64_t stack, stack_words, frame;
	} context = { 0 };

	if (!walk || !work)
		return FAILED;
	read_target(memory, &context, sizeof(context), sizeof(context),
		    ruby_find_context(memory, walk));
	work->frame = context.frame;
	work->last_frame = context.stack + 8 * context.stack_words;
	if (context.frame <= context.stack || context.stack_words > MAX_STACK_WORDS)
		return DONE;
	return set_outcome(walk, ruby_walk_frames(memory));
}
