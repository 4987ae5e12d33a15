#include "proto/base/config.h"

#include <ini.h>
#include <string.h>

#include "tally/file.h"

#define MAX_LINE_BYTES 8192
/* inih cuts a longer one short without a word. */
#define MAX_SECTION_BYTES 49

struct parser {
	const char *at, *end;
	int line;
	config_key_fn each;
	void *context;
	GError *error;
};

/* inih's source of lines, which is also where its line number can be known. */
static char *next_line(char *line, int room, void *stream)
{
	struct parser *parser = stream;
	size_t length = 0;

	if (parser->at == parser->end || parser->error)
		return NULL;
	parser->line++;
	while (parser->at + length < parser->end && parser->at[length] != '\n' &&
	       parser->at[length] != '\r')
		length++;
	if (memchr(parser->at, 0, length))
		tally_error_set(
			&parser->error, TALLY_ERROR_INVALID,
			"this is not UTF-8 text\n  if it was saved as UTF-16, save it as UTF-8");
	else if (length >= (size_t)room - 2)
		tally_error_set(&parser->error, TALLY_ERROR_INVALID,
				"the line is longer than %d bytes", room - 3);
	if (parser->error)
		return NULL;
	memcpy(line, parser->at, length);
	line[length] = '\0';
	parser->at += length;
	parser->at += parser->at < parser->end && *parser->at == '\r';
	parser->at += parser->at < parser->end && *parser->at == '\n';

	/* Text pasted from a web page has no-break spaces that look like any other. */
	for (char *at = line; (at = strstr(at, "\xc2\xa0"));) {
		*at = ' ';
		memmove(at + 1, at + 2, strlen(at + 2) + 1);
	}

	const char *heading = line + strspn(line, " \t\xef\xbb\xbf");

	if (*heading == '[' && strcspn(heading + 1, "]") > MAX_SECTION_BYTES)
		tally_error_set(&parser->error, TALLY_ERROR_INVALID,
				"the section's name is longer than %d bytes", MAX_SECTION_BYTES);
	return parser->error ? NULL : line;
}

static char *unquote(const char *value)
{
	size_t length = strlen(value);
	bool quoted = length >= 2 && strchr("\"'", *value) &&
		      strchr(value + 1, *value) == value + length - 1;

	return quoted ? g_strndup(value + 1, length - 2) : g_strdup(value);
}

static int take_pair(void *user, const char *section, const char *name, const char *value)
{
	struct parser *parser = user;
	g_autofree char *key =
		g_strdelimit(g_ascii_strdown(name + strspn(name, "-"), -1), "_", '-');
	g_autofree char *heading = g_strstrip(g_strdup(section));
	g_autofree char *text = unquote(value);

	return parser->each(parser->context, heading, key, text, &parser->error);
}

bool config_parse(const char *name, GBytes *bytes, config_key_fn each, void *context,
		  GError **error)
{
	size_t size;
	const char *text = g_bytes_get_data(bytes, &size);
	struct parser parser = { text, size ? text + size : text, .each = each,
				 .context = context };

	ini_allow_multiline = false;
	ini_stop_on_first_error = true;
	ini_inline_comment_prefixes = ";#";
	ini_max_line = MAX_LINE_BYTES;
	if (ini_parse_stream(next_line, &parser, take_pair, &parser) == 0 && !parser.error)
		return true;
	if (!parser.error)
		tally_error_set(&parser.error, TALLY_ERROR_INVALID,
				"expected `key = value`, a [section] or a # comment");
	g_propagate_prefixed_error(error, parser.error, "%s:%d: ", name, parser.line);
	return false;
}

bool config_read(const char *path, config_key_fn each, void *context, GError **error)
{
	g_autoptr(GBytes) bytes = tally_file_read(path, "config file", CONFIG_MAX_BYTES, error);

	return bytes && config_parse(path, bytes, each, context, error);
}
