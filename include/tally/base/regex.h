/*
 * Regular expressions for patterns that users give, with the syntax and the meaning of RE2, which
 * Prometheus uses. A match takes at most one step for each instruction and character, so it always
 * has an answer. RE2 itself is C++, whose runtime would cost every agent 1.2 MB of memory.
 *
 * Patterns and texts are UTF-8. A byte that is not valid there counts as one character.
 * A regular expression is read-only once made, so any thread may use it.
 */
#pragma once

#include "tally/base/error.h"

/* In instructions. A character takes about one, and a{100} takes a hundred. */
#define TALLY_MAX_REGEX_SIZE 10000

typedef struct TallyRegex TallyRegex;

/* "." matches a line break too, unless the pattern says (?-s). */
TallyRegex *tally_regex_new(const char *pattern, GError **error);
/* One that matches any text which holds a match of `pattern` somewhere. */
TallyRegex *tally_regex_new_search(const char *pattern, GError **error);
void tally_regex_free(TallyRegex *regex);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyRegex, tally_regex_free)

size_t tally_regex_size(const TallyRegex *regex);
/* Whether the pattern matches the whole of `text`. */
bool tally_regex_matches(const TallyRegex *regex, const char *text);
