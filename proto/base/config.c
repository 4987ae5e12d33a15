#include "proto/base/config.h"

#include <ini.h>
#include <string.h>

#include "tally/base/file.h"
#include "tally/base/text.h"

#define MAX_LINE_BYTES 8192
/* inih cuts a longer one short without a word. */
#define MAX_SECTION_BYTES 49

struct parser {
	const char *at, *end;
	int line;
	int bare_heading; /* the line of a heading that no key has followed yet, or 0 */
	GHashTable *headings;
	config_key_fn each;
	void *context;
	GError *error;
};

/* inih tells only of keys, so a section without one would pass unseen. */
static bool end_section(struct parser *parser)
{
	if (!parser->bare_heading)
		return true;
	parser->line = parser->bare_heading;
	return tally_fail(&parser->error, TALLY_ERROR_INVALID,
			  "this section is empty\n  give it a key, or remove its heading");
}

static bool begin_section(struct parser *parser, const char *text)
{
	size_t length = strcspn(text, "]");

	if (!end_section(parser))
		return false;
	if (length > MAX_SECTION_BYTES)
		return tally_fail(&parser->error, TALLY_ERROR_INVALID,
				  "the section's name is longer than %d bytes", MAX_SECTION_BYTES);
	parser->bare_heading = parser->line;
	return g_hash_table_add(parser->headings, g_strstrip(g_strndup(text, length))) ||
	       tally_fail(&parser->error, TALLY_ERROR_INVALID,
			  "an earlier section has this heading\n  rename one, or join them");
}

/* inih's source of lines, which is also where its line number can be known. */
static char *next_line(char *line, int room, void *stream)
{
	struct parser *parser = stream;
	size_t length = 0;

	if (parser->at == parser->end || parser->error)
		return NULL;
	parser->line++;
	/* On any line, since files are joined with cat. */
	parser->at += tally_text_bom_size(parser->at, parser->end - parser->at);
	while (parser->at + length < parser->end && parser->at[length] != '\n' &&
	       parser->at[length] != '\r')
		length++;
	if (!g_utf8_validate_len(parser->at, length, NULL))
		tally_error_set(&parser->error, TALLY_ERROR_INVALID,
				"this is not UTF-8 text\n  save the file as UTF-8");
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

	const char *heading = line + strspn(line, " \t");

	return *heading != '[' || begin_section(parser, heading + 1) ? line : NULL;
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

	parser->bare_heading = 0;
	return parser->each(parser->context, heading, key, text, &parser->error);
}

bool config_parse(const char *name, GBytes *bytes, config_key_fn each, void *context,
		  GError **error)
{
	size_t size;
	const char *text = g_bytes_get_data(bytes, &size);
	g_autoptr(GHashTable) headings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct parser parser = { text, size ? text + size : text, .headings = headings,
				 .each = each, .context = context };

	ini_allow_multiline = false;
	ini_stop_on_first_error = true;
	ini_inline_comment_prefixes = ";#";
	ini_max_line = MAX_LINE_BYTES;
	if (ini_parse_stream(next_line, &parser, take_pair, &parser) == 0 && !parser.error &&
	    end_section(&parser))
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
