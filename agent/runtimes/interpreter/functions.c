#include "agent/runtimes/interpreter/functions.h"

#include "agent/runtimes/interpreter/note_text.h"
#include "agent/runtimes/interpreter/read_later.h"

static bool is_whole(const struct function_note *note)
{
	for (const struct note_text *text = note->texts; text < note->texts + NOTE_TEXTS; text++)
		if (text->state != TEXT_ABSENT && text->state != TEXT_COPIED)
			return false;
	return true;
}

static char *decode(const struct note_text *text)
{
	size_t room = text->state == TEXT_COPIED ? MIN(text->size, NOTE_TEXT_BYTES) : 0;
	const char *bytes = (const char *)text->words;
	g_autofree char *valid = g_utf8_make_valid(bytes, (gssize)strnlen(bytes, room));

	return g_strconcat(room && room < text->size ? "..." : "", valid, NULL);
}

char *function_name(const struct function_note *note, function_namer namer)
{
	g_autofree char *owner = decode(&note->texts[TEXT_OWNER]);
	g_autofree char *name = decode(&note->texts[TEXT_NAME]);
	g_autofree char *path = decode(&note->texts[TEXT_FILE]);

	return is_whole(note) ? namer(&(struct function_texts){ note, owner, name, path })
			      : g_strdup("");
}

static void add_code(Codes *codes, const struct function_note *note, function_namer namer)
{
	g_autofree char *name = function_name(note, namer), *path = decode(&note->texts[TEXT_FILE]);

	codes_add(codes, note->header.key,
		  &(struct code){ .first_line = note->first_line, .name = name, .path = path },
		  is_whole(note) ? NULL : note, sizeof(*note));
}

void functions_take_note(Codes *codes, const struct note_header *header, size_t size,
			 function_namer namer)
{
	if (size == sizeof(struct function_note) && !codes_has(codes, header->key))
		add_code(codes, (const struct function_note *)header, namer);
}

void functions_complete_note(Codes *codes, struct function_note *note, pid_t tid,
			     function_namer namer)
{
	for (struct note_text *text = note->texts; text < note->texts + NOTE_TEXTS; text++)
		if (text->state == TEXT_LOCATED)
			copy_text(&tid, text);
	if (is_whole(note))
		add_code(codes, note, namer);
}
