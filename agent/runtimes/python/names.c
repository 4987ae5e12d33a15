#include "agent/runtimes/python/names.h"

#include <glib.h>

#include "tally/base/cursor.h"

#define FROZEN "<frozen "
#define REPLACEMENT_CHARACTER 0xfffd

static char *decode(struct python_text shape, const uint8_t *bytes, size_t room)
{
	struct cursor cursor = cursor_over(bytes, MIN(shape.size, room));

	if (!shape.width || shape.width > sizeof(gunichar))
		return g_strdup("");
	GString *text = g_string_new(shape.is_cut ? "..." : "");

	while (cursor.left >= shape.width) {
		gunichar character = cursor_uint(&cursor, shape.width);

		g_string_append_unichar(text, character && g_unichar_validate(character)
						      ? character
						      : REPLACEMENT_CHARACTER);
	}
	return g_string_free(text, false);
}

char *names_path(const struct python_note *note)
{
	return decode(note->file, note->file_text, sizeof(note->file_text));
}

/*
 * Every script is __main__, so a script goes by its file's name, or two programs' functions would
 * merge. A frozen module goes by the name in its path, since importlib renames itself as it starts.
 */
static char *module_of(const struct python_note *note, const char *path)
{
	g_autofree char *module =
		decode(note->module, note->module_text, sizeof(note->module_text));
	const char *file = basename(path);

	if (g_str_has_prefix(path, FROZEN) && g_str_has_suffix(path, ">"))
		return g_strndup(path + strlen(FROZEN), strlen(path) - strlen(FROZEN ">"));
	if ((*module && !g_str_equal(module, "__main__")) || *path == '<')
		return g_steal_pointer(&module);
	return g_strndup(file, strlen(file) - (g_str_has_suffix(file, ".py") ? strlen(".py") : 0));
}

char *names_qualified(const struct python_note *note, const char *path)
{
	g_autofree char *name = decode(note->name, note->name_text, sizeof(note->name_text));
	g_autofree char *module = module_of(note, path);

	return *name && *module ? g_strconcat(module, ".", name, NULL) : g_steal_pointer(&name);
}
