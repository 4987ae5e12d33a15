#include "agent/runtimes/v8/script.h"

#include "agent/process/runtime.h"
#include "agent/runtimes/v8/text.h"

#define MAX_SOURCE_CHARACTERS (32 << 20)
#define MAX_LINES (1 << 19)
#define CHUNK_CHARACTERS 30000
#define URL_PREFIX "file://"

enum { SCRIPT_SOURCE = 8, SCRIPT_NAME = 16, SCRIPT_LINES_BEFORE = 24, SCRIPT_ID = 64 };

static void *keep(struct v8 *v8, const void *bytes, size_t size)
{
	return memcpy(arena_allocate(&v8->arena, size), bytes, size);
}

static char *keep_text(struct v8 *v8, const char *text)
{
	return keep(v8, text, strlen(text) + 1);
}

/* V8 makes its own table only when something asks for a line. */
static void find_line_ends(struct v8 *v8, const struct flat_text *source, struct script *script)
{
	g_autoptr(GArray) ends = g_array_new(false, false, sizeof(uint32_t));
	g_autofree gunichar2 *chunk = g_new(gunichar2, CHUNK_CHARACTERS);
	gunichar2 last = 0;

	for (uint32_t first = 0; first < source->length; first += CHUNK_CHARACTERS) {
		uint32_t count = MIN(source->length - first, CHUNK_CHARACTERS);

		if (ends->len > MAX_LINES || !text_copy(v8, source, first, count, chunk))
			return;
		for (uint32_t i = 0, at = first; i < count; last = chunk[i++], at++)
			if (chunk[i] == '\r' || (chunk[i] == '\n' && last != '\r') ||
			    (chunk[i] | 1) == 0x2029)
				g_array_append_val(ends, at);
	}
	g_array_append_val(ends, source->length);
	script->n_line_ends = ends->len;
	script->line_ends = keep(v8, ends->data, ends->len * sizeof(uint32_t));
}

/* Functions are merged by name, and every package has an index.js. */
static char *module_of(const char *path)
{
	const char *file = basename(path), *dot = strrchr(file, '.');
	g_autofree char *folder = g_path_get_dirname(path);

	if (g_str_has_prefix(path, "node:"))
		return g_strdup(path);
	if (g_str_has_prefix(file, "index.") && file > path + 1)
		return g_path_get_basename(folder);
	return dot ? g_strndup(file, dot - file) : g_strdup(file);
}

const struct script *script_at(struct v8 *v8, uint64_t word)
{
	struct v8_object object;
	struct flat_text source = { 0 };

	if (v8_read(v8, word, &object) != v8->layout.script_type)
		return NULL;
	g_autofree char *name = text_read(v8, v8_field(&object, SCRIPT_NAME));
	bool has_source = text_locate(v8, v8_field(&object, SCRIPT_SOURCE), &source);

	if (!name)
		return NULL;
	/* Scripts move. Each worker thread numbers its own. */
	g_autofree char *key = g_strdup_printf("%d %u %s", v8_integer(v8_field(&object, SCRIPT_ID)),
					       source.length, name);
	struct script *script = g_hash_table_lookup(v8->scripts, key);

	if (script)
		return script;
	const char *path = name + (g_str_has_prefix(name, URL_PREFIX) ? strlen(URL_PREFIX) : 0);
	g_autofree char *module = module_of(path);

	script = arena_allocate(&v8->arena, sizeof(*script));
	*script = (struct script){ keep_text(v8, path), keep_text(v8, module),
				   v8_integer(v8_field(&object, SCRIPT_LINES_BEFORE)) };
	if (has_source && source.length <= MAX_SOURCE_CHARACTERS)
		find_line_ends(v8, &source, script);
	g_hash_table_insert(v8->scripts, keep_text(v8, key), script);
	return script;
}

uint32_t script_line(const struct script *script, uint32_t offset)
{
	uint32_t low = 0, high = script->n_line_ends;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (script->line_ends[middle] < offset)
			low = middle + 1;
		else
			high = middle;
	}
	int64_t line = (int64_t)low + 1 + script->lines_before;

	return low < script->n_line_ends && line > 0 && line <= 2 * MAX_LINES ? line : 0;
}
