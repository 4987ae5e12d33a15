/* Sends a function_note from the kernel. */
#pragma once

#include "agent/bpf/walker.bpf.h"
#include "agent/runtimes/interpreter/note_text.h"

/* What a walker works on, and has no room for on the stack. */
struct function_walk {
	uint64_t frame, last_frame;
	struct block block;
	struct function_note note;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct function_walk));
} function_walks SEC(".maps");

WALKER_FUNCTION int function_add_to_key(target_memory memory, uint32_t role)
{
	struct walk *walk = element(&walks, 0);
	struct function_walk *work = element(&function_walks, 0);

	if (!walk || !work)
		return FAILED;
	struct note_text *text = &work->note.texts[at_most(role, NOTE_TEXTS - 1)];

	copy_text(memory, text);
	work->note.header.key = mix(work->note.header.key, hash_note_text(text, walk->pid));
	return DONE;
}

/* Gives the key of the note, whose texts are placed, and sends the note if it is new. */
static __always_inline uint64_t meet_function(target_memory memory, const struct walk *walk,
					      struct function_note *note)
{
	note->header.runtime = walk->target.runtime;
	/* Processes share their keys, but no user's code can take the name of another's. */
	note->header.key = mix(mix(walk->target.runtime, walk->owner),
			       (uint64_t)note->first_line << 1 | note->is_singleton);
	for (uint32_t role = 0; role < NOTE_TEXTS; role++)
		function_add_to_key(memory, role);
	if (!note_was_sent(note->header.key))
		send_note(&note->header, sizeof(*note));
	return note->header.key;
}
