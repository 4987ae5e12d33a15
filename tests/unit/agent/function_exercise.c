#include "tests/unit/agent/function_exercise.h"

#include "agent/runtimes/php/frames.h"
#include "agent/runtimes/php/objects.h"
#include "agent/runtimes/ruby/frames.h"
#include "agent/runtimes/ruby/objects.h"

static struct exercised finish(struct fake_memory *memory, struct function_note *note,
			       function_namer namer, uint32_t line)
{
	struct exercised result = { .line = line };

	for (struct note_text *text = note->texts; text < note->texts + NOTE_TEXTS; text++) {
		copy_text(memory, text);
		result.hash = mix(result.hash, hash_note_text(text, 1));
	}
	g_autofree char *name = function_name(note, namer);

	g_assert_true(g_utf8_validate(name, -1, NULL));
	g_strlcpy(result.name, name, sizeof(result.name));
	return result;
}

struct exercised php_exercise(struct fake_memory memory, const struct php_layout *layout,
			      uint64_t function, uint64_t opline)
{
	struct function_note note = { 0 };
	struct block block = { 0 };

	if (!php_read_function(&memory, layout, function, &block))
		return (struct exercised){ 0 };
	php_fill_note(&memory, layout, &block, &note);
	return finish(&memory, &note, php_name, php_line(&memory, layout, &block, opline));
}

struct exercised ruby_exercise(struct fake_memory memory, const struct ruby_target *target,
			       uint64_t sequence, uint64_t environment, uint64_t pc)
{
	const struct ruby_layout *layout = &target->layout;
	struct function_note note = { 0 };
	struct block body = { 0 };
	uint64_t definition = 0, owner = 0;

	ruby_read_method(&memory, ruby_find_method(&memory, environment), &definition, &owner);
	ruby_note_owner(&memory, layout, owner, &note);
	if (sequence && ruby_read_body(&memory, layout, sequence, &body))
		ruby_note_body(&memory, layout, &body, &note);
	else
		ruby_note_c_function(&memory, target, definition, &note);
	return finish(&memory, &note, ruby_name, ruby_line(&memory, layout, &body, pc));
}
