/*
 * Reads a method of Ruby's. Both the BPF program and the agent compile this header. Ruby installs
 * no header with these offsets, so the tests of each version check them by names and lines.
 */
#pragma once

#include "agent/runtimes/interpreter/note_text.h"
#include "agent/runtimes/ruby/layout.h"

enum { RUBY_CLASS = 2, RUBY_MODULE = 3, RUBY_STRING = 5, RUBY_ARRAY = 7, RUBY_SYMBOL = 0x14 };
/* An internal object's type is 0x1a, and its kind is in the flags too. */
enum { RUBY_KIND_MASK = 0xf01f, RUBY_SPECIAL_VARIABLES = 0x201a, RUBY_METHOD_ENTRY = 0x601a };
enum { BODY_SIZE = 4, BODY_BYTECODE = 8, BODY_PATH = 64, BODY_LABEL = 80, BODY_FIRST_LINE = 88 };

#define RUBY_3_1 301
#define RUBY_TYPE_MASK 0x1f
#define STRING_ON_HEAP 0x2000
#define ARRAY_EMBEDDED 0x2000
#define ENVIRONMENT_IS_LOCAL 2
#define MAX_BLOCK_NESTING 16
#define METHOD_ID 32 /* in its definition */
#define LAST_OPERATOR_ID 0xff
#define IDS_IN_A_LIST 512
#define LINE_ENTRY_BYTES 12
#define DIRECT_RANKS 54

/* The start of any object. */
struct ruby_object {
	uint64_t flags, of_class, fields[3];
};

/* Its type; or 0, as for a value that is no pointer. */
OBJECTS_INLINE unsigned ruby_read(target_memory memory, uint64_t address,
				  struct ruby_object *object)
{
	object->flags = 0;
	if (address > 8 && address % 8 == 0)
		read_target(memory, object, sizeof(*object), sizeof(*object), address);
	return object->flags & RUBY_TYPE_MASK;
}

/* The address of an array's item, or 0. */
OBJECTS_INLINE uint64_t ruby_item_at(target_memory memory, uint64_t array, uint64_t index)
{
	struct ruby_object object = { 0 };

	if (ruby_read(memory, array, &object) != RUBY_ARRAY)
		return 0;
	if (object.flags & ARRAY_EMBEDDED)
		return array + 16 + 8 * index;
	return index < object.fields[0] ? object.fields[2] + 8 * index : 0;
}

/* The text is absent unless the object is a string. */
OBJECTS_INLINE void ruby_locate_text(target_memory memory, const struct ruby_layout *layout,
				     uint64_t string, struct note_text *text)
{
	struct ruby_object object = { 0 };

	if (ruby_read(memory, string, &object) != RUBY_STRING)
		place_text(text, TEXT_ABSENT, 0, 0);
	else if (object.flags & STRING_ON_HEAP)
		place_text(text, TEXT_LOCATED, object.fields[1], object.fields[0]);
	else if (layout->minor_version == RUBY_3_1)
		place_text(text, TEXT_LOCATED, string + 16, object.flags >> 14 & 31);
	else
		place_text(text, TEXT_LOCATED, string + 24, object.fields[0]);
}

/* The string of an interned name, or 0. Its symbol lies beside it, and proves the table right. */
OBJECTS_INLINE uint64_t ruby_string_of_id(target_memory memory, const struct ruby_target *target,
					  uint64_t id)
{
	uint64_t serial = id > LAST_OPERATOR_ID ? id >> 4 : id, pair[2] = { 0 };
	uint64_t lists = read_word(memory, target->symbols + 16);
	uint64_t list = read_word(memory, ruby_item_at(memory, lists, serial / IDS_IN_A_LIST));
	struct ruby_object symbol = { 0 };

	read_target(memory, pair, sizeof(pair), sizeof(pair),
		    ruby_item_at(memory, list, serial % IDS_IN_A_LIST * 2));
	return pair[1] == (id << 8 | 0xc) || (ruby_read(memory, pair[1], &symbol) == RUBY_SYMBOL &&
					      symbol.fields[2] == id)
		       ? pair[0]
		       : 0;
}

/* The entry of the method in which a frame's code was written, or 0. */
OBJECTS_INLINE uint64_t ruby_find_method(target_memory memory, uint64_t environment)
{
	struct {
		uint64_t method, enclosing, flags;
	} head = { 0 };

	for (int depth = 0; depth < MAX_BLOCK_NESTING; depth++) {
		if (!read_target(memory, &head, sizeof(head), sizeof(head), environment - 16))
			return 0;
		if (head.flags & ENVIRONMENT_IS_LOCAL)
			return head.method;
		environment = head.enclosing & ~3ULL;
	}
	return 0;
}

/* Sets the definition and the class or module of a method entry, or leaves them alone. */
OBJECTS_INLINE void ruby_read_method(target_memory memory, uint64_t entry, uint64_t *definition,
				     uint64_t *owner)
{
	struct ruby_object object = { 0 };

	ruby_read(memory, entry, &object);
	/* Once a method has matched a regular expression, the match stands in the entry's place. */
	if ((object.flags & RUBY_KIND_MASK) == RUBY_SPECIAL_VARIABLES)
		ruby_read(memory, object.of_class, &object);
	if ((object.flags & RUBY_KIND_MASK) != RUBY_METHOD_ENTRY)
		return;
	*definition = object.fields[0];
	*owner = object.fields[2];
}

/* Before 3.3 both of a class's fields that matter are its first instance variable. */
OBJECTS_INLINE uint64_t ruby_class_field(target_memory memory, const struct ruby_layout *layout,
					 uint64_t of_class, uint64_t offset)
{
	uint64_t value = read_word(memory, of_class + offset);

	if (layout->class_form == CLASS_VARIABLE_TABLE)
		return read_word(memory, read_word(memory, read_word(memory, value + 8) + 48) + 16);
	return layout->class_form == CLASS_VARIABLE_ARRAY ? read_word(memory, value) : value;
}

OBJECTS_INLINE void ruby_note_owner(target_memory memory, const struct ruby_layout *layout,
				    uint64_t owner, struct function_note *note)
{
	struct ruby_object object = { 0 };
	unsigned type = ruby_read(memory, owner, &object);

	note->is_singleton = type == RUBY_CLASS && object.flags & layout->singleton_flag;
	if (note->is_singleton) {
		owner = ruby_class_field(memory, layout, owner, layout->class_attached);
		type = ruby_read(memory, owner, &object);
	}
	ruby_locate_text(memory, layout,
			 type == RUBY_CLASS || type == RUBY_MODULE
				 ? ruby_class_field(memory, layout, owner, layout->class_name)
				 : 0,
			 &note->texts[TEXT_OWNER]);
}

OBJECTS_INLINE void ruby_note_c_function(target_memory memory, const struct ruby_target *target,
					 uint64_t definition, struct function_note *note)
{
	uint64_t id = read_word(memory, definition + METHOD_ID);

	note->first_line = 0;
	ruby_locate_text(memory, &target->layout, ruby_string_of_id(memory, target, id),
			 &note->texts[TEXT_NAME]);
	place_text(&note->texts[TEXT_FILE], TEXT_ABSENT, 0, 0);
}

/* The body of an instruction sequence, which is a method, a block or a file. */
OBJECTS_INLINE bool ruby_read_body(target_memory memory, const struct ruby_layout *layout,
				   uint64_t sequence, struct block *body)
{
	return read_block(memory, body, read_word(memory, sequence + 16), layout->body_lines + 32);
}

OBJECTS_INLINE void ruby_note_body(target_memory memory, const struct ruby_layout *layout,
				   const struct block *body, struct function_note *note)
{
	uint64_t path = field(body, BODY_PATH), first = ruby_item_at(memory, path, 0);

	note->first_line =
		(uint32_t)field(body, BODY_FIRST_LINE) >> (layout->minor_version == RUBY_3_1);
	ruby_locate_text(memory, layout, field(body, BODY_LABEL), &note->texts[TEXT_NAME]);
	ruby_locate_text(memory, layout, first ? read_word(memory, first) : path,
			 &note->texts[TEXT_FILE]);
}

/*
 * How many of the line entries begin at or before a position. The first positions have 7 bits each.
 * Then each 512 have a total, seven subtotals of 9 bits, and a bitmap.
 */
OBJECTS_INLINE uint64_t ruby_rank(target_memory memory, uint64_t table, uint64_t position)
{
	if (position < DIRECT_RANKS)
		return read_word(memory, table + position / 9 * 8) >> position % 9 * 7 & 0x7f;
	uint64_t rest = position - DIRECT_RANKS, word = rest % 512 / 64, totals[2] = { 0 };
	uint64_t block = table + DIRECT_RANKS / 9 * 8 + rest / 512 * 80;
	uint64_t bits = read_word(memory, block + 16 + 8 * word) << (63 - rest % 64);

	read_target(memory, totals, sizeof(totals), sizeof(totals), block);
	return (uint32_t)totals[0] + (word ? totals[1] >> 9 * (word - 1) & 0x1ff : 0) +
	       __builtin_popcountll(bits);
}

/* `pc` is past the instruction that is running. YJIT may not have set it yet. */
OBJECTS_INLINE uint32_t ruby_line(target_memory memory, const struct ruby_layout *layout,
				  const struct block *body, uint64_t pc)
{
	uint64_t position = (pc - field(body, BODY_BYTECODE)) / 8;
	uint64_t entries = field(body, layout->body_lines);
	uint64_t count = (uint32_t)field(body, layout->body_lines + 16), rank = 1;

	if (position > (uint32_t)field(body, BODY_SIZE))
		return NO_POSITION;
	if (count > 1 && position)
		rank = ruby_rank(memory, field(body, layout->body_lines + 24), position - 1);
	if (rank - 1 >= count)
		return NO_POSITION;
	return read_integer(memory, entries + LINE_ENTRY_BYTES * (rank - 1), 4) ?: NO_POSITION;
}
