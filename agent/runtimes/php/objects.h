/* Reads a function of PHP's. Both the BPF program and the agent compile this header. */
#pragma once

#include "agent/runtimes/interpreter/note_text.h"
#include "agent/runtimes/php/layout.h"

OBJECTS_INLINE bool php_is_built_in(const struct php_layout *layout, const struct block *function)
{
	return (uint8_t)field(function, layout->function_type) == layout->built_in_type;
}

/* A built-in function's struct is the shorter, and may end where its page does. */
OBJECTS_INLINE bool php_read_function(target_memory memory, const struct php_layout *layout,
				      uint64_t address, struct block *function)
{
	return read_block(memory, function, address, layout->function_first_line + 4) ||
	       (read_block(memory, function, address, layout->function_class + 8) &&
		php_is_built_in(layout, function));
}

/* The object is a class for the owner, and otherwise a string. */
OBJECTS_INLINE void php_locate_text(target_memory memory, const struct php_layout *layout,
				    enum text_role role, uint64_t object, struct note_text *text)
{
	uint64_t size = 0, string = object && role == TEXT_OWNER
					    ? read_word(memory, object + layout->class_name)
					    : object;

	if (string &&
	    read_target(memory, &size, sizeof(size), sizeof(size), string + layout->string_size))
		place_text(text, TEXT_LOCATED, string + layout->string_text, size);
	else
		place_text(text, TEXT_IN_OBJECT, object, 0);
}

OBJECTS_INLINE void php_fill_note(target_memory memory, const struct php_layout *layout,
				  const struct block *function, struct function_note *note)
{
	bool has_source = !php_is_built_in(layout, function);

	note->first_line = has_source ? (uint32_t)field(function, layout->function_first_line) : 0;
	note->is_singleton = false;
	php_locate_text(memory, layout, TEXT_OWNER, field(function, layout->function_class),
			&note->texts[TEXT_OWNER]);
	php_locate_text(memory, layout, TEXT_NAME, field(function, layout->function_name),
			&note->texts[TEXT_NAME]);
	php_locate_text(memory, layout, TEXT_FILE,
			has_source ? field(function, layout->function_file) : 0,
			&note->texts[TEXT_FILE]);
}

/* NO_POSITION unless the opline is one of the function's, which under the JIT it may not be. */
OBJECTS_INLINE uint32_t php_line(target_memory memory, const struct php_layout *layout,
				 const struct block *function, uint64_t opline)
{
	uint64_t offset = opline - field(function, layout->function_oplines);
	uint64_t count = (uint32_t)field(function, layout->function_n_oplines);

	if (php_is_built_in(layout, function) || offset >= count * layout->opline_bytes ||
	    offset % layout->opline_bytes)
		return NO_POSITION;
	return read_integer(memory, opline + layout->opline_line, 4) ?: NO_POSITION;
}
