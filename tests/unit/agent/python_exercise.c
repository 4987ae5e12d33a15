#include "tests/unit/agent/python_exercise.h"

#include <glib.h>
#include <string.h>

#include "agent/runtimes/python/lines.h"
#include "agent/runtimes/python/names.h"
#include "agent/runtimes/python/objects.h"

struct python_note *python_read_note(struct fake_memory memory, const struct python_target *target,
				     uint64_t address, uint64_t globals)
{
	g_autofree struct python_note *note = g_malloc0(sizeof(*note) + MAX_LINE_TABLE_BYTES);
	struct block block = { 0 };

	if (!read_code(&memory, target, address, &block, &note->code))
		return NULL;
	note->globals = globals;
	note->text_key = code_key(&note->code, hash_text(&memory, &target->layout, note->code.name),
				  hash_text(&memory, &target->layout, note->code.file));
	read_note(&memory, &target->layout, note);
	return g_steal_pointer(&note);
}

void python_exercise(struct fake_memory memory, const struct python_target *target,
		     uint64_t address, uint64_t globals)
{
	g_autofree struct python_note *note = python_read_note(memory, target, address, globals);

	if (!note)
		return;
	g_autofree char *path = names_path(note), *name = names_qualified(note, path);
	g_autofree uint8_t *lines = g_memdup2(note->lines, note->lines_size);
	struct line_table table = { lines, note->lines_size, note->minor };

	g_assert_true(g_utf8_validate(path, -1, NULL) && g_utf8_validate(name, -1, NULL));
	g_assert_cmpuint(note->lines_size, <=, MAX_LINE_TABLE_BYTES);
	for (uint32_t position = 0; position < NO_POSITION; position = 3 * position + 2)
		g_assert_cmpuint(lines_find(&table, note->code.first_line, position), <=,
				 INT32_MAX);
}
