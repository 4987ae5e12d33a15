#include "agent/runtimes/python/notes.h"

#include "agent/runtimes/interpreter/read_later.h"
#include "agent/runtimes/python/names.h"
#include "agent/runtimes/python/objects.h"

/* Where to read what a note lacked. */
struct origin {
	struct python_code code;
	uint64_t key, globals, text_key;
};

static void add_code(Codes *codes, const struct python_note *note, const struct origin *unread)
{
	g_autofree char *path = names_path(note), *name = names_qualified(note, path);
	struct code code = { .first_line = note->code.first_line,
			     .name = name,
			     .path = path,
			     .lines = note->is_whole || note->lines_size ? note->lines : NULL,
			     .lines_size = note->lines_size,
			     .lines_format = note->minor };

	codes_add(codes, note->header.key, &code, unread, sizeof(*unread));
}

void python_take_note(void *codes, const struct note_header *header, size_t size)
{
	const struct python_note *note = (const struct python_note *)header;

	/* Two keys can share a slot in BPF's table, and are then sent again and again. */
	if (size < sizeof(*note) || size - sizeof(*note) != note->lines_size ||
	    codes_has(codes, header->key))
		return;
	struct origin origin = { note->code, header->key, note->globals, note->text_key };

	add_code(codes, note, note->is_whole ? NULL : &origin);
}

static bool is_still_there(const struct origin *origin, const struct python_target *target,
			   pid_t tid)
{
	const struct python_layout *layout = &target->layout;
	struct python_code code;
	struct block block = { 0 };

	return read_code(&tid, target, origin->code.address, &block, &code) &&
	       memcmp(&code, &origin->code, sizeof(code)) == 0 &&
	       (!origin->text_key ||
		origin->text_key == code_key(&code, hash_text(&tid, layout, code.name),
					     hash_text(&tid, layout, code.file)));
}

void python_complete_note(Codes *codes, const void *unread, const struct python_target *target,
			  pid_t tid)
{
	const struct origin *origin = unread;
	g_autofree struct python_note *note = g_malloc(sizeof(*note) + MAX_LINE_TABLE_BYTES);

	*note = (struct python_note){ .header.key = origin->key,
				      .code = origin->code,
				      .globals = origin->globals };
	read_note(&tid, &target->layout, note);
	if (note->name.width && is_still_there(origin, target, tid))
		add_code(codes, note, NULL);
}
