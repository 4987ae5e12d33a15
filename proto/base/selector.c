#include "tally/base/selector.h"

#include <string.h>

#include "tally/base/regex.h"
#include "tally/base/units.h"

#define SPACE " \t\r\n"

struct term {
	char *value;
	TallyRegex *pattern; /* NULL for = and != */
	bool negated;
};

struct TallySelector {
	char *labels[TALLY_MAX_SELECTOR_TERMS + 1];
	struct term terms[TALLY_MAX_SELECTOR_TERMS];
	size_t n_terms;
	size_t patterns_size;
	int64_t deadline_ns; /* 0 for none */
};

void tally_selector_free(TallySelector *selector)
{
	if (!selector)
		return;
	for (size_t i = 0; i < selector->n_terms; i++) {
		g_free(selector->labels[i]);
		g_free(selector->terms[i].value);
		g_clear_pointer(&selector->terms[i].pattern, tally_regex_free);
	}
	g_free(selector);
}

static bool expected(const char *what, const char *at, GError **error)
{
	return tally_fail(
		error, TALLY_ERROR_INVALID,
		"bad selector: expected %s at '%.40s'\n  write it like host=web-1,comm=~python.*",
		what, at);
}

/* The number that exactly `digits` digits spell, or 0. */
static gunichar read_number(const char *at, size_t digits, unsigned base)
{
	g_autofree char *text = g_strndup(at, digits);
	guint64 number = 0;

	if (strlen(text) == digits)
		g_ascii_string_to_unsigned(text, base, 0, UINT32_MAX, &number, NULL);
	return number;
}

/*
 * Undoes one of Prometheus's escapes, with `at` just past its backslash. Any other stays as it is,
 * for a pattern to read. So does \b in a pattern, where nobody means a backspace by it.
 */
static const char *read_escape(const char *at, bool is_pattern, GString *value)
{
	static const char letters[] = "\\\"'abfnrtv", meanings[] = "\\\"'\a\b\f\n\r\t\v";
	const char *letter = *at && !(is_pattern && *at == 'b') ? strchr(letters, *at) : NULL;
	size_t digits = *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
	gunichar character = digits ? read_number(at + 1, digits, 16) : 0;
	gunichar byte = *at == 'x' ? read_number(at + 1, 2, 16) : read_number(at, 3, 8);

	if (letter) {
		g_string_append_c(value, meanings[letter - letters]);
		return at + 1;
	}
	if (character && g_unichar_validate(character)) {
		g_string_append_unichar(value, character);
		return at + 1 + digits;
	}
	if (byte && byte <= UINT8_MAX) {
		g_string_append_c(value, (char)byte);
		return at + 3;
	}
	g_string_append_c(value, '\\');
	return at;
}

static char *read_quoted(const char **text, bool is_pattern)
{
	g_autoptr(GString) value = g_string_new(NULL);
	const char *at = *text;
	char quote = *at++;

	while (*at != quote) {
		if (!*at)
			return NULL;
		if (*at == '\\' && quote != '`')
			at = read_escape(at + 1, is_pattern, value);
		else
			g_string_append_c(value, *at++);
	}
	*text = at + 1;
	return g_strdup(value->str);
}

/* Up to the next comma, which in a pattern must be outside any brackets, as in a{1,3}. */
static char *read_bare(const char **text, bool is_pattern)
{
	const char *start = *text, *at = start;

	for (int depth = 0; *at && (*at != ',' || depth > 0); at++) {
		if (is_pattern && *at == '\\' && at[1])
			at++;
		else if (is_pattern)
			depth += !!strchr("([{", *at) - !!strchr(")]}", *at);
	}
	*text = at;
	return g_strchomp(g_strndup(start, at - start));
}

static bool compile(TallySelector *selector, struct term *term, GError **error)
{
	term->pattern = tally_regex_new(term->value, error);
	if (!term->pattern) {
		g_prefix_error(error, "bad selector: ");
		return false;
	}
	selector->patterns_size += tally_regex_size(term->pattern);
	return selector->patterns_size <= TALLY_MAX_REGEX_SIZE ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "bad selector: its regular expressions are too large together\n"
			  "  use * or + in place of large counts");
}

static char *read_name(const char **text)
{
	size_t length = strspn(*text, TALLY_LABEL_CHARACTERS);
	char *quoted = **text == '"' ? read_quoted(text, false) : NULL;

	*text += length;
	return quoted ? g_strcanon(quoted, TALLY_LABEL_CHARACTERS, '_')
		      : g_strndup(*text - length, length);
}

static bool read_term(TallySelector *selector, const char **text, GError **error)
{
	const char *at = *text;
	g_autofree char *name = read_name(&at);

	if (selector->n_terms == TALLY_MAX_SELECTOR_TERMS)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the selector has more than %d terms\n  join values in one "
				  "pattern: host=~a|b",
				  TALLY_MAX_SELECTOR_TERMS);
	if (!*name)
		return expected("a label's name", *text, error);
	selector->labels[selector->n_terms] = g_steal_pointer(&name);

	struct term *term = &selector->terms[selector->n_terms++];

	at += strspn(at, SPACE);
	term->negated = at[0] == '!';
	if (term->negated ? at[1] != '=' && at[1] != '~' : at[0] != '=' || at[1] == '=')
		return expected("=, !=, =~ or !~", at, error);

	bool is_pattern = at[1] == '~';

	at += term->negated || is_pattern ? 2 : 1;
	at += strspn(at, SPACE);
	term->value = *at && strchr("\"'`", *at) ? read_quoted(&at, is_pattern)
						 : read_bare(&at, is_pattern);
	if (!term->value)
		return expected("a closing quote", at, error);
	at += strspn(at, SPACE);
	if (*at && *at != ',')
		return expected("a comma", at, error);
	at += *at == ',';
	*text = at + strspn(at, SPACE);
	return !is_pattern || compile(selector, term, error);
}

bool tally_selector_add(TallySelector *selector, const char *text, GError **error)
{
	if (strlen(text) > TALLY_MAX_SELECTOR_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the selector is longer than %d bytes", TALLY_MAX_SELECTOR_BYTES);

	g_autofree char *copy = g_strstrip(g_strdup(text));
	bool braced = *copy == '{';

	if (braced && !g_str_has_suffix(copy, "}"))
		return expected("a closing brace", copy, error);
	if (braced)
		copy[strlen(copy) - 1] = '\0';
	for (const char *at = copy + braced + strspn(copy + braced, SPACE); *at;)
		if (!read_term(selector, &at, error))
			return false;
	return true;
}

TallySelector *tally_selector_parse(const char *text, GError **error)
{
	g_autoptr(TallySelector) selector = g_new0(TallySelector, 1);

	return tally_selector_add(selector, text ? text : "", error) ? g_steal_pointer(&selector)
								     : NULL;
}

const char *const *tally_selector_labels(const TallySelector *selector)
{
	static const char *const none[] = { NULL };

	return selector ? (const char *const *)selector->labels : none;
}

void tally_selector_write_term(GString *out, const TallySelector *selector, size_t index,
			       const char *label)
{
	static const char *const operators[2][2] = { { "=", "=~" }, { "!=", "!~" } };
	const struct term *term = &selector->terms[index];

	g_string_append_printf(out, "%s%s\"", label, operators[term->negated][!!term->pattern]);
	for (const char *at = term->value; *at; at++) {
		if (*at == '"' || *at == '\\')
			g_string_append_c(out, '\\');
		g_string_append_c(out, *at);
	}
	g_string_append(out, "\",");
}

const char *tally_selector_required_value(const TallySelector *selector, size_t index)
{
	const struct term *term = &selector->terms[index];

	return term->pattern || term->negated ? NULL : term->value;
}

void tally_selector_set_deadline(TallySelector *selector, int64_t monotonic_ns)
{
	selector->deadline_ns = monotonic_ns;
}

static bool term_accepts(const TallySelector *selector, size_t index, const char *value)
{
	const struct term *term = &selector->terms[index];

	if (!value)
		value = "";
	if (!term->pattern)
		return g_str_equal(term->value, value) != term->negated;
	if (selector->deadline_ns && tally_monotonic_ns() > selector->deadline_ns)
		return false;
	return tally_regex_matches(term->pattern, value) != term->negated;
}

bool tally_selector_term_is_positive(const TallySelector *selector, size_t index)
{
	return !selector->terms[index].negated && !term_accepts(selector, index, "");
}

bool tally_selector_accepts(const TallySelector *selector, const char *name, const char *value)
{
	for (size_t i = 0; selector && i < selector->n_terms; i++)
		if (g_str_equal(selector->labels[i], name) && !term_accepts(selector, i, value))
			return false;
	return true;
}

bool tally_selector_matches_source(const TallySelector *selector, GHashTable *labels,
				   const char *const *sample_labels)
{
	for (size_t i = 0; selector && i < selector->n_terms; i++) {
		const char *name = selector->labels[i];

		if (!g_strv_contains(sample_labels, name) &&
		    !term_accepts(selector, i, g_hash_table_lookup(labels, name)))
			return false;
	}
	return true;
}

bool tally_selector_matches_label_set(const TallySelector *selector,
				      const struct tally_label_set *set,
				      const char *const *sample_labels)
{
	for (size_t i = 0; selector && i < selector->n_terms; i++) {
		const char *name = selector->labels[i];

		if (g_strv_contains(sample_labels, name) && !g_str_equal(name, TALLY_CPU_LABEL) &&
		    !term_accepts(selector, i, tally_label_set_value(set, name)))
			return false;
	}
	return true;
}

bool tally_selector_narrows_samples(const TallySelector *selector, const char *const *sample_labels)
{
	for (const char *const *name = tally_selector_labels(selector); *name; name++)
		if (g_strv_contains(sample_labels, *name))
			return true;
	return false;
}
