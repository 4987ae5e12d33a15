/*
 * Reads a code object of another process. The BPF program does so at the time of a sample. It
 * cannot fault a page in, so the agent reads what it missed with this same code.
 */
#pragma once

#include "agent/bpf/target_memory.h"
#include "agent/runtimes/python/note.h"

/* Of a name or a path, so much of the end goes into a key. */
#define KEY_TEXT_BYTES 32
#define MAX_TEXT_LENGTH (1 << 20)
#define MAX_INDEX_BITS 30

/* False if there is no code object at `address`. The line table is the last field that is used. */
OBJECTS_INLINE bool read_code(target_memory memory, const struct python_target *target,
			      uint64_t address, struct block *block, struct python_code *code)
{
	const struct python_layout *layout = &target->layout;

	if (!read_block(memory, block, address, layout->code_lines + sizeof(uint64_t)) ||
	    field(block, layout->object_type) != target->code_type)
		return false;
	*code = (struct python_code){ address, field(block, layout->code_name),
				      field(block, layout->code_file),
				      field(block, layout->code_lines),
				      (uint32_t)field(block, layout->code_first_line) };
	return true;
}

/* Reads the last `room` bytes of a string, at most. `shape->width` stays 0 on failure. */
OBJECTS_INLINE bool read_text(target_memory memory, const struct python_layout *layout,
			      uint64_t address, struct python_text *shape, void *buffer,
			      uint64_t room)
{
	struct {
		uint64_t length, hash, state;
	} head = { 0 };

	read_target(memory, &head, sizeof(head), sizeof(head), address + layout->text_length);

	uint64_t length = head.length, state = head.state;
	uint64_t width = state >> layout->text_kind_bit & 7, size = length * width;
	uint64_t skipped = size > room ? size - room : 0;

	shape->width = 0;
	address += state >> layout->text_ascii_bit & 1 ? layout->text_ascii_data
						       : layout->text_compact_data;
	if (!(state >> layout->text_compact_bit & 1) || !width || width & (width - 1) ||
	    length > MAX_TEXT_LENGTH || !read_target(memory, buffer, size, room, address + skipped))
		return false;
	*shape = (struct python_text){ size - skipped, width, skipped != 0 };
	return true;
}

/* A hash of the end of a string; 0 if it cannot be read. */
OBJECTS_INLINE uint64_t hash_text(target_memory memory, const struct python_layout *layout,
				  uint64_t address)
{
	uint64_t words[KEY_TEXT_BYTES / 8] = { 0 }, hash = 0;
	struct python_text shape;

	if (!read_text(memory, layout, address, &shape, words, sizeof(words)))
		return 0;
	for (unsigned i = 0; i < KEY_TEXT_BYTES / 8; i++)
		hash = mix(hash, words[i]);
	return hash | 1;
}

/*
 * What tells this code from all other. Addresses alone do not: code that is compiled after other
 * code is freed often gets the very same ones. So the hashes of its name and its file go in too.
 */
OBJECTS_INLINE uint64_t code_key(const struct python_code *code, uint64_t name_hash,
				 uint64_t file_hash)
{
	uint64_t key = mix(mix(mix(mix(0, code->address), code->name), code->file), code->lines);

	return mix(mix(mix(key, code->first_line), name_hash), file_hash);
}

/* The address of the key in a dictionary's first entry, which its value follows; or 0. */
OBJECTS_INLINE uint64_t first_dict_key(target_memory memory, const struct python_layout *layout,
				       uint64_t dict)
{
	uint64_t keys = read_word(memory, dict + layout->dict_keys);
	uint64_t entries = keys + layout->keys_indices, size;

	/* An entry starts with a hash, but from 3.11 not in a table whose keys are all strings. */
	if (layout->keys_kind) {
		size = read_integer(memory, keys + layout->keys_size, 1);
		return !size || size > MAX_INDEX_BITS
			       ? 0
			       : entries + (1ULL << size) +
					 (read_integer(memory, keys + layout->keys_kind, 1) ? 0
											    : 8);
	}
	size = read_word(memory, keys + layout->keys_size);
	return !size ? 0 : entries + size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : 4) + 8;
}

/* A module's first global is its name. False if that could not be read, as opposed to not being. */
OBJECTS_INLINE bool read_module(target_memory memory, const struct python_layout *layout,
				struct python_note *note)
{
	const uint64_t wanted = 0x5f5f656d616e5f5f; /* "__name__" */
	uint64_t entry = first_dict_key(memory, layout, note->globals), text[2] = { 0 };
	uint64_t key = entry ? read_word(memory, entry) : 0;
	struct python_text shape;

	note->module.width = 0;
	if (!key || !read_text(memory, layout, key, &shape, text, sizeof(text)))
		return false;
	if (shape.size != sizeof(wanted) || text[0] != wanted)
		return true;
	uint64_t name = read_word(memory, entry + 8);

	/* It can be set to anything, and is None while the module is torn down. */
	return read_word(memory, name + layout->object_type) ==
		       read_word(memory, key + layout->object_type) &&
	       read_text(memory, layout, name, &note->module, note->module_text,
			 sizeof(note->module_text));
}

/* Fills in a note whose `code` and `globals` are set. It has room for MAX_LINE_TABLE_BYTES. */
OBJECTS_INLINE void read_note(target_memory memory, const struct python_layout *layout,
			      struct python_note *note)
{
	uint64_t size = 0;
	bool whole = read_target(memory, &size, sizeof(size), sizeof(size),
				 note->code.lines + layout->bytes_size) &&
		     read_target(memory, note->lines, size, MAX_LINE_TABLE_BYTES,
				 note->code.lines + layout->bytes_data);

	note->minor = layout->minor;
	note->lines_size = !whole ? 0 : size < MAX_LINE_TABLE_BYTES ? size : MAX_LINE_TABLE_BYTES;
	whole &= read_text(memory, layout, note->code.name, &note->name, note->name_text,
			   sizeof(note->name_text));
	whole &= read_text(memory, layout, note->code.file, &note->file, note->file_text,
			   sizeof(note->file_text));
	whole &= read_module(memory, layout, note);
	note->is_whole = whole;
}
