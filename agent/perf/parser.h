/* The position in a list of events that is being parsed, and errors that point at it. */
#pragma once

#include "agent/perf/event.h"

#define PARSER_SPACE " \t\r\n"
#define PARSER_ENDS_EVENT ",{}" PARSER_SPACE

struct parser {
	const char *text, *at, *sysfs;
	GArray *events;
	unsigned group;
	GError **error;
};

/* Steps over that character if it comes next. */
bool parser_take(struct parser *parser, char expected);
/* A copy of the text up to any of `stops`, or to the end. */
char *parser_take_until(struct parser *parser, const char *stops);
void parser_skip_space(struct parser *parser);
/* Fails with the message, the list, and a row of marks under `length` bytes from `where`. */
bool parser_point_at(const struct parser *parser, const char *where, size_t length,
		     const char *format, ...) G_GNUC_PRINTF(4, 5);
