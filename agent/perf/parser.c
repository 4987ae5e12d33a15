#include "agent/perf/parser.h"

#include "tally/base/text.h"

#define SHOWN_BYTES 40 /* of the list, on each side of a mistake */

bool parser_take(struct parser *parser, char expected)
{
	if (*parser->at != expected)
		return false;
	parser->at++;
	return true;
}

char *parser_take_until(struct parser *parser, const char *stops)
{
	const char *start = parser->at;

	parser->at += strcspn(start, stops);
	return g_strndup(start, parser->at - start);
}

void parser_skip_space(struct parser *parser)
{
	parser->at += strspn(parser->at, PARSER_SPACE);
}

static size_t append_printable(GString *out, const char *start, const char *end)
{
	g_autofree char *part = g_strndup(start, end - start);
	g_autofree char *printable = tally_text_printable(part);

	g_string_append(out, printable);
	return g_utf8_strlen(printable, -1);
}

bool parser_point_at(const struct parser *parser, const char *where, size_t length,
		     const char *format, ...)
{
	const char *start = where - MIN(where - parser->text, SHOWN_BYTES);
	const char *end = where + MIN(length, SHOWN_BYTES);
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *cause = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autoptr(GString) line = g_string_new(NULL);
	size_t column = append_printable(line, start, where);
	size_t width = append_printable(line, where, end);
	g_autofree char *marks = g_strnfill(MAX(width, 1), '^');
	g_autofree char *printable_cause = tally_text_printable(cause);

	append_printable(line, end, end + strnlen(end, SHOWN_BYTES));
	return tally_fail(parser->error, TALLY_ERROR_INVALID, "%s\n  %s\n  %*s%s", printable_cause,
			  line->str, (int)column, "", marks);
}
