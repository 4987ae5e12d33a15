/* Users' text is any bytes but NUL. These keep it text wherever it is shown. */
#pragma once

#include <glib.h>

/*
 * Valid UTF-8 that is safe for a terminal, a log or one line of a file: each control character,
 * direction override and invalid byte becomes \xNN.
 */
char *tally_text_printable(const char *bytes);
void tally_text_append_printable(GString *out, const char *bytes);
/* The same for a message, whose indented further lines stay lines. */
char *tally_text_message(const char *message);

/* Valid UTF-8 for a format that quotes the rest itself: only invalid bytes become \xNN. */
char *tally_text_utf8(const char *bytes);

/* How many bytes to skip for the UTF-8 byte order mark that some editors put first: 3 or 0. */
size_t tally_text_bom_size(const char *text, size_t size);

/* The candidate that `word` is most likely a slip for, or NULL if none is close. */
const char *tally_text_nearest(const char *word, const char *const *candidates);
