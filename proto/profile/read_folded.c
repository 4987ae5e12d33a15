/*
 * Folded stacks: on each line frames with semicolons between, white space, and a number. Tools do
 * not say whether that counts samples or sums periods, so it is kept as both.
 */
#include "proto/profile/import.h"
#include "tally/base/text.h"

#define MAX_QUOTED 40

static struct frame_text strip(struct frame_text line)
{
	while (line.length && g_ascii_isspace(line.text[line.length - 1]))
		line.length--;
	while (line.length && g_ascii_isspace(*line.text)) {
		line.text++;
		line.length--;
	}
	return line;
}

/* Takes the last word off a stripped line. */
static struct frame_text take_last_word(struct frame_text *line)
{
	size_t start = line->length;
	struct frame_text word;

	while (start && !g_ascii_isspace(line->text[start - 1]))
		start--;
	word = (struct frame_text){ line->text + start, line->length - start };
	*line = strip((struct frame_text){ line->text, start });
	return word;
}

static bool read_number(struct frame_text word, uint64_t *number, GError **error)
{
	g_autofree char *text = g_strndup(word.text, MIN(word.length, MAX_QUOTED));
	size_t digits = strspn(text, G_CSET_DIGITS);

	/* Some tools print every number as 12.0. Three zeros could be a thousand. */
	if (digits && word.length < MAX_QUOTED &&
	    (g_str_equal(text + digits, ".0") || g_str_equal(text + digits, ".00")))
		text[digits] = '\0';
	if (word.length >= MAX_QUOTED ||
	    !g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, number, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "it ends in '%s', not in a whole number below 2^64\n"
				  "  a folded line reads: main;parse;read 12",
				  text);
	return true;
}

static bool read_frames(struct imported_stack *stack, struct frame_text line, GError **error)
{
	stack->depth = 0;
	while (line.length) {
		const char *semicolon = memrchr(line.text, ';', line.length);
		const char *start = semicolon ? semicolon + 1 : line.text;
		size_t length = line.text + line.length - start;

		if (length &&
		    !import_push(stack, (struct imported_frame){ { start, length } }, error))
			return false;
		line.length = semicolon ? (size_t)(semicolon - line.text) : 0;
	}
	return true;
}

/* Whether a line's frames end in a word of digits, as they do when a diff has two columns. */
static bool ends_in_a_number(struct frame_text frames)
{
	struct frame_text word = take_last_word(&frames);

	while (word.length && g_ascii_isdigit(word.text[word.length - 1]))
		word.length--;
	return frames.length && !word.length;
}

struct reader {
	struct importer *importer;
	struct imported_stack stack;
	size_t n_lines, n_with_two_numbers;
};

static bool read_line(struct reader *reader, struct frame_text line, GError **error)
{
	struct imported_stack *stack = &reader->stack;
	bool comment = *line.text == '#';

	/* A process's name may start with # too, but then its line ends in a number. */
	if (comment && (line.length == 1 || g_ascii_isspace(line.text[1])))
		return true;
	if (!read_number(take_last_word(&line), &stack->weight, comment ? NULL : error))
		return comment;
	stack->samples = stack->weight;
	reader->n_lines++;
	reader->n_with_two_numbers += ends_in_a_number(line);
	return read_frames(stack, line, error) && import_add(reader->importer, stack, error);
}

bool read_folded(struct importer *importer, const char *data, size_t size, GError **error)
{
	TallyImport *import = importer->import;
	g_autofree struct reader *reader = g_new0(struct reader, 1);
	const char *end = data + size;
	char newline = memchr(data, '\n', size) ? '\n' : '\r';

	if (memchr(data, '\0', size))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the profile holds a NUL byte, so it is not folded text\n"
				  "  save it as UTF-8, or give format=pprof if it is that");
	reader->importer = importer;
	import->unit = g_strdup(TALLY_UNIT_COUNT);
	if (!import->event)
		import->event = g_strdup(IMPORT_USUAL_EVENT);
	for (size_t number = 1; data < end; number++) {
		const char *line_end = memchr(data, newline, end - data) ?: end;
		struct frame_text line;

		/* On any line, since files are joined with cat. */
		data += tally_text_bom_size(data, line_end - data);
		line = strip((struct frame_text){ data, line_end - data });
		if (line.length && !read_line(reader, line, error)) {
			g_prefix_error(error, "line %zu: ", number);
			return false;
		}
		data = line_end + (line_end < end);
	}
	if (reader->n_lines > 1 && reader->n_with_two_numbers == reader->n_lines)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "every line ends in two numbers, as in a diff of two profiles\n"
				  "  import each side alone, and use /v1/diff; if the first number "
				  "is part of a name, put ';' after it");
	return true;
}
