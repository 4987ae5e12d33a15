/* Compiles a pattern, in one pass, into the instructions of Thompson's construction. */
#include "proto/base/regex.h"

#include <stdlib.h>
#include <string.h>

#define MAX_DEPTH 1000
#define MAX_REPEAT 1000
#define UNBOUNDED (-1)
#define NO_ATOM UINT_MAX
/* Looking up a Unicode property takes about as long as this many instructions. */
#define PROPERTY_SIZE 32

/* In the order of FLAG_LETTERS. U asks for short matches, which changes no answer here. */
#define FLAG_LETTERS "imsU"
enum { IGNORE_CASE = 1, MULTI_LINE = 2, DOT_ALL = 4 };

struct parser {
	TallyRegex *regex;
	const char *at;
	unsigned flags, depth;
};

static bool read_alternatives(struct parser *parser, GError **error);

static unsigned here(const struct parser *parser)
{
	return parser->regex->program->len;
}

static void emit(struct parser *parser, enum regex_operation operation, int32_t argument)
{
	struct regex_instruction instruction = { operation, argument };

	g_array_append_val(parser->regex->program, instruction);
}

static void emit_last_class(struct parser *parser)
{
	emit(parser, REGEX_CLASS, (int32_t)parser->regex->classes->len - 1);
}

static void emit_character(struct parser *parser, gunichar character)
{
	if (parser->flags & IGNORE_CASE) {
		regex_add_class(parser->regex, character, false, true);
		emit_last_class(parser);
	} else {
		emit(parser, REGEX_CHARACTER, (int32_t)character);
	}
}

static bool take(struct parser *parser, const char *text)
{
	if (!g_str_has_prefix(parser->at, text))
		return false;
	parser->at += strlen(text);
	return true;
}

static bool check_size(const struct parser *parser, size_t more, GError **error)
{
	return tally_regex_size(parser->regex) + more <= TALLY_MAX_REGEX_SIZE ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "the regular expression is too large once its repeats are spelled out\n"
			  "  use * or + in place of large counts");
}

static bool take_count(const char **at, long *count)
{
	char *end;

	if (!g_ascii_isdigit(**at) || (**at == '0' && g_ascii_isdigit((*at)[1])))
		return false;
	*count = strtol(*at, &end, 10);
	*at = end;
	return true;
}

/* False where there is no repeat. A brace that starts none is an ordinary character. */
static bool take_repeat(struct parser *parser, long *least, long *most)
{
	const char *at = parser->at + 1;
	char symbol = *parser->at;

	*least = symbol == '+';
	*most = symbol == '?' ? 1 : UNBOUNDED;
	if (symbol == '{') {
		if (!take_count(&at, least))
			return false;
		if (*at == ',') {
			at++;
			take_count(&at, most);
		} else {
			*most = *least;
		}
		if (*at++ != '}')
			return false;
	} else if (symbol != '*' && symbol != '+' && symbol != '?') {
		return false;
	}
	parser->at = at + (*at == '?');
	return true;
}

/* Replaces the instructions from `start` on with copies of them. */
static bool repeat(struct parser *parser, unsigned start, long least, long most, GError **error)
{
	GArray *program = parser->regex->program;
	int32_t length = (int32_t)(here(parser) - start);
	g_autofree struct regex_instruction *piece = g_memdup2(
		&g_array_index(program, struct regex_instruction, start), length * sizeof(*piece));

	g_array_set_size(program, start);
	if (!check_size(parser, MAX(least, most) * length, error))
		return false;
	for (long i = 0; i < least; i++)
		g_array_append_vals(program, piece, length);
	for (long left = most - least; left > 0; left--) {
		emit(parser, REGEX_SPLIT, (int32_t)left * (length + 1));
		g_array_append_vals(program, piece, length);
	}
	if (most != UNBOUNDED)
		return true;
	if (!least) {
		emit(parser, REGEX_JUMP, length + 1);
		g_array_append_vals(program, piece, length);
	}
	emit(parser, REGEX_SPLIT, -length);
	return true;
}

/* The letters of (?i-s) or (?i-s:...), up to the bracket or the colon. */
static bool take_flags(struct parser *parser)
{
	bool clears = false;

	for (const char *letter; *parser->at != ')' && *parser->at != ':'; parser->at++) {
		letter = *parser->at ? strchr(FLAG_LETTERS, *parser->at) : NULL;
		if (letter && clears)
			parser->flags &= ~(1U << (letter - FLAG_LETTERS));
		else if (letter)
			parser->flags |= 1U << (letter - FLAG_LETTERS);
		else if (*parser->at == '-' && !clears)
			clears = true;
		else
			return false;
	}
	return parser->at[-1] != '-';
}

static bool take_group_name(struct parser *parser)
{
	size_t length = strspn(parser->at, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");

	parser->at += length;
	return length && take(parser, ">");
}

/* Sets `atom` to the group's first instruction, unless it only sets flags, as (?i) does. */
static bool read_group(struct parser *parser, unsigned *atom, GError **error)
{
	const char *start = parser->at++;
	unsigned outer_flags = parser->flags;

	if (take(parser, "?=") || take(parser, "?!") || take(parser, "?<=") || take(parser, "?<!"))
		return regex_refuse(error, start, "a look-ahead or a look-behind",
				    "those cannot be matched in linear time; in a selector, add a "
				    "second term, as in host=~web.*,host!~web-1");
	if (take(parser, "?P<") || take(parser, "?<")) {
		if (!take_group_name(parser))
			return regex_refuse(error, start, "a bad name for a group", NULL);
	} else if (take(parser, "?")) {
		if (!take_flags(parser))
			return regex_refuse(error, start, "an unknown flag or kind of group", NULL);
		if (*parser->at++ == ')')
			return true;
	}
	if (++parser->depth > MAX_DEPTH)
		return regex_refuse(error, start, "groups nested too deeply", NULL);
	*atom = here(parser);
	if (!read_alternatives(parser, error))
		return false;
	parser->depth--;
	parser->flags = outer_flags;
	return take(parser, ")") || regex_refuse(error, start, "no closing )", NULL);
}

static bool take_assertion(struct parser *parser)
{
	static const struct {
		const char *text;
		enum regex_place place, multi_line_place;
	} assertions[] = {
		{ "^", AT_TEXT_START, AT_LINE_START },
		{ "$", AT_TEXT_END, AT_LINE_END },
		{ "\\A", AT_TEXT_START, AT_TEXT_START },
		{ "\\z", AT_TEXT_END, AT_TEXT_END },
		{ "\\b", AT_WORD_EDGE, AT_WORD_EDGE },
		{ "\\B", AT_NO_WORD_EDGE, AT_NO_WORD_EDGE },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(assertions); i++) {
		if (take(parser, assertions[i].text)) {
			emit(parser, REGEX_ASSERT,
			     parser->flags & MULTI_LINE ? assertions[i].multi_line_place
							: assertions[i].place);
			return true;
		}
	}
	return false;
}

/* Sets `atom` to the first instruction of what a repeat after it would apply to. */
static bool read_atom(struct parser *parser, unsigned *atom, GError **error)
{
	gunichar character;

	if (*parser->at == '(')
		return read_group(parser, atom, error);
	if (take(parser, "\\Q")) {
		while (*parser->at && !take(parser, "\\E")) {
			*atom = here(parser);
			emit_character(parser, regex_take_character(&parser->at));
		}
		return true;
	}
	*atom = here(parser);
	if (take(parser, ".")) {
		regex_add_class(parser->regex, parser->flags & DOT_ALL ? '\0' : '\n', true, false);
		emit_last_class(parser);
	} else if (regex_class_starts(parser->at)) {
		if (!regex_read_class(parser->regex, &parser->at, parser->flags & IGNORE_CASE,
				      error))
			return false;
		emit_last_class(parser);
	} else if (!take_assertion(parser)) {
		if (!regex_read_character(&parser->at, &character, error))
			return false;
		emit_character(parser, character);
	}
	return true;
}

static bool read_sequence(struct parser *parser, GError **error)
{
	unsigned atom = NO_ATOM;
	bool repeated = false;

	while (*parser->at && *parser->at != '|' && *parser->at != ')') {
		const char *start = parser->at;
		long least, most;
		bool repeats = take_repeat(parser, &least, &most);

		if (repeats && atom == NO_ATOM)
			return regex_refuse(error, start, "a repeat of nothing",
					    "write .* for any text, and \\* for a star");
		if (repeats && repeated)
			return regex_refuse(error, start, "a repeat of a repeat", NULL);
		if (repeats &&
		    (MAX(least, most) > MAX_REPEAT || (most != UNBOUNDED && most < least)))
			return regex_refuse(error, start, "a bad count",
					    "put the smaller count first, and none over 1000");
		if (!(repeats ? repeat(parser, atom, least, most, error)
			      : read_atom(parser, &atom, error)) ||
		    !check_size(parser, 0, error))
			return false;
		repeated = repeats;
	}
	return true;
}

/* a|b is: SPLIT to b; a; JUMP to the end of b; b. With a third, that end is again such a jump. */
static bool read_alternatives(struct parser *parser, GError **error)
{
	GArray *program = parser->regex->program;

	for (bool first = true;; first = false) {
		unsigned start = here(parser);

		if (!read_sequence(parser, error))
			return false;

		bool more = take(parser, "|");
		struct regex_instruction split = { REGEX_SPLIT,
						   (int32_t)(here(parser) - start) + 2 };

		if (more)
			g_array_insert_val(program, start, split);
		if (!first)
			g_array_index(program, struct regex_instruction, start - 1).argument =
				(int32_t)(here(parser) - start) + 1;
		if (!more)
			return check_size(parser, 0, error);
		emit(parser, REGEX_JUMP, 0);
	}
}

static void clear_item(void *item)
{
	g_clear_pointer(&((struct regex_item *)item)->property, g_regex_unref);
}

/* Each part is read by itself, so that no bracket, flag or quote of one reaches into the next. */
static TallyRegex *compile(const char *const *parts, GError **error)
{
	g_autoptr(TallyRegex) regex = g_new0(TallyRegex, 1);
	struct parser parser = { regex };

	regex->program = g_array_sized_new(false, false, sizeof(struct regex_instruction), 16);
	regex->classes = g_array_new(false, false, sizeof(struct regex_class));
	regex->items = g_array_new(false, false, sizeof(struct regex_item));
	g_array_set_clear_func(regex->items, clear_item);
	for (; *parts; parts++) {
		parser = (struct parser){ regex, *parts, DOT_ALL };
		if (!read_alternatives(&parser, error))
			return NULL;
		if (*parser.at) {
			regex_refuse(error, parser.at, "no opening (", NULL);
			return NULL;
		}
	}
	emit(&parser, REGEX_MATCH, 0);
	return g_steal_pointer(&regex);
}

TallyRegex *tally_regex_new(const char *pattern, GError **error)
{
	return compile((const char *[]){ pattern, NULL }, error);
}

TallyRegex *tally_regex_new_search(const char *pattern, GError **error)
{
	return compile((const char *[]){ ".*", pattern, ".*", NULL }, error);
}

void tally_regex_free(TallyRegex *regex)
{
	g_array_unref(regex->program);
	g_array_unref(regex->classes);
	g_array_unref(regex->items);
	g_free(regex);
}

size_t tally_regex_size(const TallyRegex *regex)
{
	return regex->program->len + regex->n_properties * PROPERTY_SIZE;
}
