/* Reads the texts of a function_note. Both the BPF program and the agent compile this header. */
#pragma once

#include "agent/bpf/target_memory.h"
#include "agent/runtimes/interpreter/function_note.h"

OBJECTS_INLINE void place_text(struct note_text *text, enum text_state state, uint64_t address,
			       uint64_t size)
{
	text->state = address ? state : TEXT_ABSENT;
	text->address = address;
	text->size = size;
}

/* Copies a located text, if it can. */
OBJECTS_INLINE void copy_text(target_memory memory, struct note_text *text)
{
	uint64_t size = text->size, skipped = size > NOTE_TEXT_BYTES ? size - NOTE_TEXT_BYTES : 0;

	text->words[size / 8 % NOTE_TEXT_WORDS] = 0;
	if (text->state == TEXT_LOCATED &&
	    read_target(memory, text->words, size, NOTE_TEXT_BYTES, text->address + skipped))
		text->state = TEXT_COPIED;
}

/* A text that is not copied goes by its place in `pid`. */
OBJECTS_INLINE uint64_t hash_note_text(const struct note_text *text, uint64_t pid)
{
	uint64_t hash = 0, size = text->size;

	if (text->state != TEXT_COPIED)
		return text->state == TEXT_ABSENT ? 0 : mix(mix(size, text->address), pid);
	for (uint64_t i = 0; i < NOTE_TEXT_WORDS && 8 * i < size; i++)
		hash = mix(hash, text->words[i]);
	return mix(hash, size);
}
