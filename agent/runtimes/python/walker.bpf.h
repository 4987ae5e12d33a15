/* Walks the Python frames of the sampled thread, in the kernel. */
#pragma once

#include "agent/bpf/walker.bpf.h"
#include "agent/process/runtime_id.h"
#include "agent/runtimes/python/objects.h"

#define MAX_THREAD_STATES 2048
#define KNOWN_THREAD_SLOTS 4096
/* pthread_self() is the thread pointer on x86-64, and up to this far below it on arm64. */
#define MAX_THREAD_BLOCK_BYTES 4096
#define POINTER_TAG_BITS 3ULL

struct python_walk {
	uint64_t thread_pointer;
	uint64_t interpreter, thread; /* where the search has come to */
	uint64_t frame, cframe;	      /* and the walk */
	struct block frame_block, code_block;
	struct python_note note;
	uint8_t room_for_lines[MAX_LINE_TABLE_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct python_walk));
} python_walks SEC(".maps");

/* The latest search for a thread's state. */
struct known_thread {
	uint64_t tid, interpreter, thread;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, KNOWN_THREAD_SLOTS);
	__type(key, uint32_t);
	__type(value, struct known_thread);
} python_threads SEC(".maps");

static __always_inline const struct python_target *python_target_of(const struct walk *walk)
{
	return (const struct python_target *)walk->target.details;
}

static __always_inline bool is_entry_frame(target_memory memory, const struct python_layout *layout,
					   uint64_t frame)
{
	return layout->entry_owner &&
	       read_integer(memory, frame + layout->frame_owner, 1) >= layout->entry_owner;
}

/*
 * Whether the state is the sampled thread's, and is running code. The interpreter's own
 * thread-local pointer would not do, since it is cleared while a C extension works without the GIL.
 */
static __always_inline bool enter_thread(target_memory memory, const struct python_layout *layout,
					 struct python_walk *python, uint64_t thread)
{
	if (python->thread_pointer - read_word(memory, thread + layout->thread_id) >=
	    MAX_THREAD_BLOCK_BYTES)
		return false;
	python->cframe =
		layout->thread_cframe ? read_word(memory, thread + layout->thread_cframe) : 0;
	python->frame =
		read_word(memory, layout->thread_frame ? thread + layout->thread_frame
						       : python->cframe + layout->cframe_frame);
	/* From 3.15 an idle thread keeps one entry frame. */
	return python->frame && (!is_entry_frame(memory, layout, python->frame) ||
				 read_word(memory, python->frame + layout->frame_previous));
}

/* Looks at one thread state, and moves to the next of any interpreter. */
WALKER_FUNCTION int python_search_step(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct python_walk *python = element(&python_walks, 0);

	if (!walk || !python || !python->interpreter)
		return FAILED;
	const struct python_layout *layout = &python_target_of(walk)->layout;

	if (!python->thread) {
		python->interpreter =
			read_word(memory, python->interpreter + layout->interpreter_next);
		python->thread =
			read_word(memory, python->interpreter + layout->interpreter_threads);
		return GO_ON;
	}
	if (enter_thread(memory, layout, python, python->thread))
		return DONE;
	python->thread = read_word(memory, python->thread + layout->thread_next);
	return GO_ON;
}

/* The frame's offset into its bytecode. */
static __always_inline uint64_t position_of(target_memory memory,
					    const struct python_layout *layout,
					    const struct block *frame, uint64_t code)
{
	uint64_t position = field(frame, layout->frame_position),
		 start = code + layout->code_bytecode;
	/* Without the GIL, each thread may run a copy of its own. */
	uint64_t copy = layout->frame_bytecode_copy
				? (uint32_t)field(frame, layout->frame_bytecode_copy)
				: 0;

	if (copy)
		start = read_word(memory, read_word(memory, code + layout->code_bytecode_copies) +
						  layout->copies_entries + 8 * copy);
	if (layout->code_bytecode)
		position -= start;
	else
		position = (uint64_t)(uint32_t)position << (layout->minor >= 10);
	return position < NO_POSITION ? position : NO_POSITION;
}

/* Sends the note of the frame's code, which has its `code` and its keys. */
WALKER_FUNCTION int python_send_note(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct python_walk *python = element(&python_walks, 0);

	if (!walk || !python)
		return FAILED;
	const struct python_layout *layout = &python_target_of(walk)->layout;
	struct python_note *note = &python->note;

	note->header.runtime = RUNTIME_PYTHON;
	note->globals = field(&python->frame_block, layout->frame_globals);
	read_note(memory, layout, note);
	send_note(&note->header, sizeof(*note) + at_most(note->lines_size, MAX_LINE_TABLE_BYTES));
	return DONE;
}

/* Sets the note's key for the code at `address`, and sends the note if that is new. */
WALKER_FUNCTION int python_meet_code(target_memory memory, uint64_t address)
{
	struct walk *walk = element(&walks, 0);
	struct python_walk *python = element(&python_walks, 0);

	if (!walk || !python)
		return FAILED;
	const struct python_layout *layout = &python_target_of(walk)->layout;
	struct python_note *note = &python->note;

	if (!read_code(memory, python_target_of(walk), address, &python->code_block, &note->code))
		return FAILED;
	/* From 3.13 a call of a class pushes a helper's frame, whose name is its file's too. */
	if (layout->minor >= 13 && note->code.name == note->code.file)
		return GO_ON;
	struct recent *file = recall(walk, note->code.file);

	file->value = file->value ?: hash_text(memory, layout, note->code.file);

	uint64_t name_hash = hash_text(memory, layout, note->code.name);
	uint64_t key = code_key(&note->code, name_hash, file->value);

	note->text_key = name_hash && file->value ? key : 0;
	/* Forked workers share their keys. No user's code can take the name of another's. */
	note->header.key = mix(key, note->text_key ? walk->owner : walk->pid);
	if (!note_was_sent(note->header.key))
		python_send_note(memory);
	return DONE;
}

static __always_inline int add_frame(target_memory memory, struct walk *walk,
				     struct python_walk *python)
{
	const struct python_layout *layout = &python_target_of(walk)->layout;
	uint64_t code = field(&python->frame_block, layout->frame_code) & ~POINTER_TAG_BITS;
	struct walk_step step = { recall(walk, code)->value };

	if (!step.value) {
		int progress = python_meet_code(memory, code);

		if (progress != DONE)
			return progress;
		step.value = recall(walk, code)->value = python->note.header.key;
	}
	step.position = position_of(memory, layout, &python->frame_block, code);
	return add_step(walk, step) ? GO_ON : DONE;
}

/* Adds the steps of one frame, and moves to its caller. */
WALKER_FUNCTION int python_frame_step(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct python_walk *python = element(&python_walks, 0);

	if (!walk || !python)
		return FAILED;
	const struct python_layout *layout = &python_target_of(walk)->layout;
	const struct block *frame = &python->frame_block;
	struct walk_step end = { layout->entry_owner ? python->frame : python->cframe,
				 .is_end = true };

	if (!read_block(memory, &python->frame_block, python->frame, layout->frame_bytes))
		return FAILED;
	bool is_entry = layout->entry_owner &&
			(uint8_t)field(frame, layout->frame_owner) >= layout->entry_owner;
	int progress = is_entry ? GO_ON : add_frame(memory, walk, python);

	if (progress != GO_ON)
		return progress;
	/* Up to 3.10 each frame has a native call of its own. 3.11 marks those that have. */
	if (!layout->entry_owner)
		is_entry = !layout->frame_is_entry || (uint8_t)field(frame, layout->frame_is_entry);
	if (is_entry && !add_step(walk, end))
		return DONE;
	if (is_entry && !layout->entry_owner && python->cframe)
		python->cframe = read_word(memory, python->cframe + layout->cframe_previous);
	python->frame = field(frame, layout->frame_previous);
	return python->frame ? GO_ON : DONE;
}

WALKER_LOOP(python_search, python_search_step, MAX_THREAD_STATES)
WALKER_LOOP(python_walk_frames, python_frame_step, MAX_WALK_STEPS + 1)

/* A thread that runs no Python gets a walk with no steps. */
WALKER_FUNCTION int python_walk(target_memory memory)
{
	struct walk *walk = element(&walks, 0);
	struct python_walk *python = element(&python_walks, 0);

	if (!walk || !python)
		return FAILED;
	const struct python_layout *layout = &python_target_of(walk)->layout;
	struct known_thread *known =
		element(&python_threads, walk->message.tid % KNOWN_THREAD_SLOTS);
	uint64_t newest = read_word(memory, python_target_of(walk)->runtime_state +
						    layout->runtime_interpreters);

	if (!known)
		return FAILED;
	python->thread_pointer = walk->thread_pointer;
	/* A thread can have a state in several interpreters, and the newest is then running. */
	if (known->tid != walk->message.tid || known->interpreter != newest ||
	    !enter_thread(memory, layout, python, known->thread)) {
		python->interpreter = newest;
		python->thread = read_word(memory, newest + layout->interpreter_threads);
		if (python_search(memory) != DONE)
			return DONE;
		*known = (struct known_thread){ walk->message.tid, python->interpreter,
						python->thread };
	}
	if (set_outcome(walk, python_walk_frames(memory)) == FAILED)
		known->tid = 0;
	return DONE;
}
