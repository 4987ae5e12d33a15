/*
 * Folded stacks: on each line frames with semicolons between, white space, and a number. Tools do
 * not say whether that counts samples or sums periods, so it is kept as both.
 */
#include "proto/profile/import.h"

#define MAX_QUOTED 40
/* The weights of a file that has fractions are kept in these. */
#define FRACTION_UNIT "millionths"
#define FRACTION_DIGITS 6
#define FRACTION_SCALE 1000000

/* Takes the last word off a stripped line. */
static struct frame_text take_last_word(struct frame_text *line)
{
	size_t start = line->length;
	struct frame_text word;

	while (start && !g_ascii_isspace(line->text[start - 1]))
		start--;
	word = (struct frame_text){ line->text + start, line->length - start };
	*line = text_strip((struct frame_text){ line->text, start });
	return word;
}

struct number {
	uint64_t whole;
	uint32_t fraction; /* scaled */
	size_t decimals;
};

/* Scripts print a small or a large number as in 1e-05. */
static char *without_exponent(struct frame_text word)
{
	char *text = g_strndup(word.text, MIN(word.length, MAX_QUOTED)), *end = text;
	double value =
		strpbrk(text, "eE") && !strpbrk(text, "xX") ? g_ascii_strtod(text, &end) : -1;

	if (value < 0 || value >= 0x1p64 || *end)
		return text;
	g_free(text);
	return g_strdup_printf("%.*f", FRACTION_DIGITS, value);
}

static bool read_number(struct frame_text word, struct number *number, GError **error)
{
	g_autofree char *text = without_exponent(word);
	g_autofree char *whole = g_strndup(text, strspn(text, G_CSET_DIGITS));
	const char *rest = text + strlen(whole);

	*number = (struct number){ .decimals = *rest == '.' ? strspn(rest + 1, G_CSET_DIGITS) : 0 };
	for (size_t i = 0; i < FRACTION_DIGITS; i++)
		number->fraction =
			10 * number->fraction + (i < number->decimals ? rest[1 + i] - '0' : 0);
	if (word.length >= MAX_QUOTED || rest[number->decimals + !!number->decimals] ||
	    !g_ascii_string_to_unsigned(whole, 10, 0, UINT64_MAX, &number->whole, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "it ends in '%s', not in a number from 0 to 2^64\n"
				  "  a folded line reads: main;parse;read 12",
				  text);
	return true;
}

static void read_frames(struct imported_stack *stack, struct frame_text line)
{
	while (line.length) {
		const char *semicolon = memrchr(line.text, ';', line.length);
		const char *start = semicolon ? semicolon + 1 : line.text;
		size_t length = line.text + line.length - start;

		if (length)
			import_push(stack, (struct imported_frame){ { start, length } });
		line.length = semicolon ? (size_t)(semicolon - line.text) : 0;
	}
}

/* Whether a line's frames end in a word of digits, as they do when a diff has two columns. */
static bool ends_in_a_number(struct frame_text frames)
{
	struct frame_text word = take_last_word(&frames);

	while (word.length && g_ascii_isdigit(word.text[word.length - 1]))
		word.length--;
	return frames.length && !word.length;
}

/* curl -d takes the line ends out of a file, which leaves "main;parse 70main;write 10". */
static bool has_lost_line_ends(const char *data, size_t size)
{
	if (memchr(data, '\n', size) || memchr(data, '\r', size))
		return false;
	for (const char *at = data, *end = data + size; (at = memchr(at, ' ', end - at));) {
		const char *digits = ++at;

		while (at < end && (g_ascii_isdigit(*at) || (at > digits && *at == '.')))
			at++;
		if (at > digits && at < end && !strchr(" \t;,)]>", *at))
			return true;
	}
	return false;
}

struct reader {
	struct importer *importer;
	struct imported_stack stack;
	size_t n_lines, n_with_two_numbers, n_with_a_point, n_with_three_decimals;
	bool has_fractions;
	uint64_t scale;
};

typedef bool (*line_visitor)(struct reader *reader, struct frame_text frames, struct number number,
			     GError **error);

static bool survey_line(struct reader *reader, struct frame_text frames, struct number number,
			GError **error)
{
	reader->n_lines++;
	reader->n_with_two_numbers += ends_in_a_number(frames);
	reader->n_with_a_point += number.decimals > 0;
	reader->n_with_three_decimals += number.decimals == 3;
	reader->has_fractions |= number.fraction > 0;
	return true;
}

static bool add_line(struct reader *reader, struct frame_text frames, struct number number,
		     GError **error)
{
	struct imported_stack *stack = &reader->stack;
	u128 weight = (u128)number.whole * reader->scale + number.fraction;

	if (weight > UINT64_MAX)
		return tally_fail(error, TALLY_ERROR_INVALID, "its value passes 64 bits as %s",
				  reader->importer->import->unit);
	stack->weight = weight;
	stack->samples = number.whole + (number.fraction > 0);
	read_frames(stack, frames);
	return import_add(reader->importer, stack, error);
}

static bool each_line(struct reader *reader, struct lines lines, line_visitor visit, GError **error)
{
	struct frame_text line;
	struct number number;

	while (lines_next(&lines, &line)) {
		line = text_strip(line);

		/* A process's name may start with # too, but then its line ends in a number. */
		bool comment = !line.length || *line.text == '#';

		if (comment && (line.length < 2 || g_ascii_isspace(line.text[1])))
			continue;
		if (read_number(take_last_word(&line), &number, comment ? NULL : error)
			    ? !visit(reader, line, number, error)
			    : !comment) {
			g_prefix_error(error, "line %zu: ", lines.number);
			return false;
		}
	}
	return true;
}

static bool check_survey(const struct reader *reader, GError **error)
{
	if (reader->n_lines > 1 && reader->n_with_two_numbers == reader->n_lines)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "every line ends in two numbers, as in a diff of two profiles\n"
				  "  import each side alone, and use /v1/diff; if the first number "
				  "is part of a name, put ';' after it");
	if (reader->n_with_a_point && reader->n_with_a_point == reader->n_with_three_decimals &&
	    (reader->n_with_a_point < reader->n_lines || !reader->has_fractions))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"a number such as 1.000 may be one or a thousand\n"
			"  write thousands with no point, or give every number its decimals");
	return true;
}

bool read_folded(struct importer *importer, const char *data, size_t size, GError **error)
{
	TallyImport *import = importer->import;
	g_autofree struct reader *reader = g_new0(struct reader, 1);

	if (memchr(data, '\0', size))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the profile holds a NUL byte, so it is not folded text\n"
				  "  save it as UTF-8, or give format=pprof if it is that");
	if (has_lost_line_ends(data, size))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"the profile's lines have run together, as curl -d makes them\n"
			"  send it with curl --data-binary @FILE; if it is one line, end it");
	reader->importer = importer;
	if (!each_line(reader, lines_of(data, size), survey_line, error) ||
	    !check_survey(reader, error))
		return false;
	if (reader->has_fractions)
		import->unit = g_strdup(FRACTION_UNIT);
	reader->scale = reader->has_fractions ? FRACTION_SCALE : import_set_bare_unit(importer);
	if (!import->event)
		import->event = g_strdup(IMPORT_USUAL_EVENT);
	return each_line(reader, lines_of(data, size), add_line, error);
}
