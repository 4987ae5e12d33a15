/* A compiled regular expression, as its own files see it. */
#pragma once

#include <stdint.h>

#include "tally/base/regex.h"

/* A byte that is not valid UTF-8 is read as this plus its value, which is no character's number. */
#define REGEX_RAW_BYTE 0x110000

enum regex_operation {
	REGEX_CHARACTER, /* takes the character `argument` */
	REGEX_CLASS,	 /* takes a character of the class with that index */
	REGEX_ASSERT,	 /* goes on only at that regex_place */
	REGEX_JUMP,	 /* goes on `argument` instructions from here */
	REGEX_SPLIT,	 /* goes on both there and at the next one */
	REGEX_MATCH,
};

enum regex_place {
	AT_TEXT_START,
	AT_TEXT_END,
	AT_LINE_START,
	AT_LINE_END,
	AT_WORD_EDGE,
	AT_NO_WORD_EDGE,
};

/* Jumps are relative, so a piece of a program can be moved or copied as it is. */
struct regex_instruction {
	enum regex_operation operation;
	int32_t argument;
};

/* One part of a class, such as a-z, \d, [:alpha:] or \p{Greek}. */
struct regex_item {
	gunichar first, last;
	const char *ranges; /* if not NULL: pairs of a first and a last ASCII character */
	GRegex *property;   /* if not NULL: matches a character that has a Unicode property */
	bool negated;
};

struct regex_class {
	unsigned first_item, n_items;
	bool negated, ignores_case;
};

struct TallyRegex {
	GArray *program, *classes, *items;
	size_t n_properties;
};

/* Reads one character and moves past it. At the end it gives 0 and stays. */
gunichar regex_take_character(const char **at);

/* These read at `*at`, and move past what they have read. */

/* A character or its escape, such as \x41. */
bool regex_read_character(const char **at, gunichar *character, GError **error);
/* Whether a class starts here: a bracket, \d, \pL or one of their kin. */
bool regex_class_starts(const char *at);
/* Adds that class to `regex`. */
bool regex_read_class(TallyRegex *regex, const char **at, bool ignores_case, GError **error);

/* Adds a class of one character, or of all others. */
void regex_add_class(TallyRegex *regex, gunichar character, bool negated, bool ignores_case);
bool regex_class_has(const TallyRegex *regex, unsigned index, gunichar character);

/* Sets an error about the pattern at `at`, and returns false. `remedy` may be NULL. */
bool regex_refuse(GError **error, const char *at, const char *problem, const char *remedy);
