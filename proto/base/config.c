#include "proto/base/config.h"

#include <string.h>

#include "tally/base/file.h"
#include "tally/base/text.h"

#define MAX_LINE_BYTES 8189
#define MAX_SECTION_BYTES 49

struct parser {
	const char *at, *end;
	int line;
	int bare_heading; /* the line of a heading that no key has followed yet, or 0 */
	GHashTable *headings;
	const char *heading; /* the latest of them, or "" */
	config_key_fn each;
	void *context;
	GError *error;
};

/* The caller is told only of keys, so a section without one would pass unseen. */
static bool end_section(struct parser *parser)
{
	if (!parser->bare_heading)
		return true;
	parser->line = parser->bare_heading;
	return tally_fail(&parser->error, TALLY_ERROR_INVALID,
			  "this section is empty\n  give it a key, or remove its heading");
}

static bool fail_syntax(struct parser *parser)
{
	return tally_fail(&parser->error, TALLY_ERROR_INVALID,
			  "expected `key = value`, a [section] or a # comment");
}

/* The first of `marks`, or else where a comment begins after a space, or else the end. */
static char *find_mark(char *text, const char *marks)
{
	char *at = text;

	while (*at && !strchr(marks, *at) &&
	       !(at > text && g_ascii_isspace(at[-1]) && strchr(";#", *at)))
		at++;
	return at;
}

static bool begin_section(struct parser *parser, char *text)
{
	size_t length = strcspn(text, "]");

	if (!end_section(parser))
		return false;
	if (length > MAX_SECTION_BYTES)
		return tally_fail(&parser->error, TALLY_ERROR_INVALID,
				  "the section's name is longer than %d bytes", MAX_SECTION_BYTES);
	if (*find_mark(text, "]") != ']')
		return fail_syntax(parser);

	char *heading = g_strstrip(g_strndup(text, length));

	parser->heading = heading;
	parser->bare_heading = parser->line;
	return g_hash_table_add(parser->headings, heading) ||
	       tally_fail(&parser->error, TALLY_ERROR_INVALID,
			  "an earlier section has this heading\n  rename one, or join them");
}

static char *next_line(struct parser *parser)
{
	size_t length = 0;

	parser->line++;
	/* On any line, since files are joined with cat. */
	for (size_t mark; (mark = tally_text_bom_size(parser->at, parser->end - parser->at));)
		parser->at += mark;
	while (parser->at + length < parser->end && parser->at[length] != '\n' &&
	       parser->at[length] != '\r')
		length++;
	if (!g_utf8_validate_len(parser->at, length, NULL))
		tally_error_set(&parser->error, TALLY_ERROR_INVALID,
				"this is not UTF-8 text\n  save the file as UTF-8");
	else if (length > MAX_LINE_BYTES)
		tally_error_set(&parser->error, TALLY_ERROR_INVALID,
				"the line is longer than %d bytes", MAX_LINE_BYTES);
	if (parser->error)
		return NULL;

	char *line = g_strndup(parser->at, length);

	parser->at += length;
	parser->at += parser->at < parser->end && *parser->at == '\r';
	parser->at += parser->at < parser->end && *parser->at == '\n';

	/* Text pasted from a web page has no-break spaces that look like any other. */
	for (char *at = line; (at = strstr(at, "\xc2\xa0"));) {
		*at = ' ';
		memmove(at + 1, at + 2, strlen(at + 2) + 1);
	}
	return g_strstrip(line);
}

static char *unquote(const char *value)
{
	size_t length = strlen(value);
	bool quoted = length >= 2 && strchr("\"'", *value) &&
		      strchr(value + 1, *value) == value + length - 1;

	return quoted ? g_strndup(value + 1, length - 2) : g_strdup(value);
}

static bool take_pair(struct parser *parser, char *name)
{
	char *value = find_mark(name, "=:");

	if (*value != '=' && *value != ':')
		return fail_syntax(parser);
	*value++ = '\0';
	*find_mark(value, "") = '\0';
	g_strchomp(name);

	g_autofree char *key =
		g_strdelimit(g_ascii_strdown(name + strspn(name, "-"), -1), "_", '-');
	g_autofree char *text = unquote(g_strstrip(value));

	parser->bare_heading = 0;
	return parser->each(parser->context, parser->heading, key, text, &parser->error);
}

static bool take_lines(struct parser *parser)
{
	while (parser->at != parser->end) {
		g_autofree char *line = next_line(parser);

		if (!line)
			return false;
		if (!*line || strchr(";#", *line))
			continue;
		if (!(*line == '[' ? begin_section(parser, line + 1) : take_pair(parser, line)))
			return false;
	}
	return end_section(parser);
}

bool config_parse(const char *name, GBytes *bytes, config_key_fn each, void *context,
		  GError **error)
{
	size_t size;
	const char *text = g_bytes_get_data(bytes, &size);
	g_autoptr(GHashTable) headings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct parser parser = {
		text,	      size ? text + size : text, .headings = headings, .heading = "",
		.each = each, .context = context
	};

	if (take_lines(&parser))
		return true;
	g_propagate_prefixed_error(error, parser.error, "%s:%d: ", name, parser.line);
	return false;
}

bool config_read(const char *path, config_key_fn each, void *context, GError **error)
{
	g_autoptr(GBytes) bytes = tally_file_read(path, "config file", CONFIG_MAX_BYTES, error);

	return bytes && config_parse(path, bytes, each, context, error);
}
