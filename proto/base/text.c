#include "tally/base/text.h"

#include <stdbool.h>
#include <string.h>

#define MAX_COMPARED_BYTES 64

static bool is_printable(gunichar c)
{
	bool reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

	return c >= 0x20 && (c < 0x7f || c > 0x9f) && !reorders && c != 0xfffe && c != 0xffff;
}

static void append_escaped(GString *out, const char *bytes, bool keep_controls)
{
	const char *plain = bytes;

	/* Most text is ASCII throughout. */
	while (*bytes >= ' ' && *bytes <= '~')
		bytes++;
	g_string_append_len(out, plain, bytes - plain);
	while (*bytes) {
		gunichar c = g_utf8_get_char_validated(bytes, -1);

		if (g_unichar_validate(c) && (keep_controls || is_printable(c))) {
			const char *next = g_utf8_next_char(bytes);

			while (bytes < next)
				g_string_append_c(out, *bytes++);
		} else {
			static const char digits[] = "0123456789abcdef";
			unsigned char byte = *bytes++;

			g_string_append_len(
				out, (char[]){ '\\', 'x', digits[byte >> 4], digits[byte & 15] },
				4);
		}
	}
}

void tally_text_append_printable(GString *out, const char *bytes)
{
	append_escaped(out, bytes, false);
}

char *tally_text_printable(const char *bytes)
{
	GString *out = g_string_new(NULL);

	append_escaped(out, bytes, false);
	return g_string_free(out, FALSE);
}

char *tally_text_utf8(const char *bytes)
{
	GString *out = g_string_new(NULL);

	append_escaped(out, bytes, true);
	return g_string_free(out, FALSE);
}

char *tally_text_message(const char *message)
{
	g_auto(GStrv) lines = g_strsplit(message, "\n  ", -1);
	GString *out = g_string_new(NULL);

	for (char **line = lines; *line; line++) {
		if (line != lines)
			g_string_append(out, "\n  ");
		append_escaped(out, *line, false);
	}
	return g_string_free(out, FALSE);
}

/*
 * Edits that turn one into the other, where a swap of neighbours is one and case is none. It gives
 * up with `enough` once there cannot be fewer.
 */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length,
		       size_t enough)
{
	if (MAX(a_length, b_length) - MIN(a_length, b_length) >= enough)
		return enough;

	guint8 d[MAX_COMPARED_BYTES + 1][MAX_COMPARED_BYTES + 1] = { 0 };

	for (size_t i = 0; i <= a_length; i++) {
		size_t fewest = i;

		for (size_t j = 0; j <= b_length; j++) {
			if (i == 0 || j == 0) {
				d[i][j] = i + j;
				continue;
			}
			bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);

			d[i][j] = MIN(MIN(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				d[i][j] = MIN(d[i][j], d[i - 2][j - 2] + 1);
			fewest = MIN(fewest, d[i][j]);
		}
		if (fewest >= enough)
			return enough;
	}
	return d[a_length][b_length];
}

const char *tally_text_nearest(const char *word, const char *const *candidates)
{
	size_t length = strnlen(word, MAX_COMPARED_BYTES);
	size_t least = MAX(1, (length + 1) / 3) + 1;
	const char *nearest = NULL;

	for (; *candidates; candidates++) {
		size_t edits = distance(word, length, *candidates,
					strnlen(*candidates, MAX_COMPARED_BYTES), least);

		if (edits < least) {
			least = edits;
			nearest = *candidates;
		}
	}
	return nearest;
}

size_t tally_text_bom_size(const char *text, size_t size)
{
	static const char bom[] = { '\xef', '\xbb', '\xbf' };

	return size >= sizeof(bom) && memcmp(text, bom, sizeof(bom)) == 0 ? sizeof(bom) : 0;
}
