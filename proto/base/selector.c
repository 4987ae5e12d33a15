#include "tally/base/selector.h"

#include <string.h>

#define SPACE " \t\r\n"
/* The pattern is the user's, so its backtracking must be bounded. Past this it does not match. */
#define MATCH_LIMIT "(*LIMIT_MATCH=100000)"

struct term {
	char *value;
	GRegex *pattern; /* NULL for = and != */
	bool negated;
};

struct TallySelector {
	char *labels[TALLY_MAX_SELECTOR_TERMS + 1];
	struct term terms[TALLY_MAX_SELECTOR_TERMS];
	size_t n_terms;
};

void tally_selector_free(TallySelector *selector)
{
	if (!selector)
		return;
	for (size_t i = 0; i < selector->n_terms; i++) {
		g_free(selector->labels[i]);
		g_free(selector->terms[i].value);
		g_clear_pointer(&selector->terms[i].pattern, g_regex_unref);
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

/* Undoes one escape, with `at` just past its backslash. Unknown ones are a pattern's own. */
static const char *read_escape(const char *at, GString *value)
{
	bool hex = at[0] == 'x' && g_ascii_isxdigit(at[1]) && g_ascii_isxdigit(at[2]);
	int byte = hex ? g_ascii_xdigit_value(at[1]) * 16 + g_ascii_xdigit_value(at[2]) : 0;
	const char *plain = *at ? strchr("\\\\\"\"''n\nt\tr\r", *at) : NULL;

	if (byte) {
		g_string_append_c(value, (char)byte);
		return at + 3;
	}
	if (plain && !g_ascii_iscntrl(*at)) {
		g_string_append_c(value, plain[1]);
		return at + 1;
	}
	g_string_append_c(value, '\\');
	return at;
}

static char *read_quoted(const char **text)
{
	g_autoptr(GString) value = g_string_new(NULL);
	const char *at = *text;
	char quote = *at++;

	while (*at != quote) {
		if (!*at)
			return NULL;
		if (*at == '\\' && quote != '`')
			at = read_escape(at + 1, value);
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

static bool compile(struct term *term, GError **error)
{
	g_autofree char *anchored = g_strdup_printf(MATCH_LIMIT "\\A(?:%s)\\z", term->value);
	g_autoptr(GError) cause = NULL;
	/* Alone first: "a)|(b" is only valid once wrapped, and would then not be anchored. */
	g_autoptr(GRegex) alone = g_regex_new(term->value, G_REGEX_RAW, 0, &cause);

	if (alone)
		term->pattern = g_regex_new(anchored, G_REGEX_RAW | G_REGEX_DOTALL, 0, &cause);
	if (!term->pattern)
		return tally_fail(error, TALLY_ERROR_INVALID, "bad selector: %s", cause->message);
	return true;
}

static bool read_term(TallySelector *selector, const char **text, GError **error)
{
	const char *at = *text;
	size_t length = strspn(at, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");

	if (selector->n_terms == TALLY_MAX_SELECTOR_TERMS)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the selector has more than %d terms\n  join values in one "
				  "pattern: host=~a|b",
				  TALLY_MAX_SELECTOR_TERMS);
	if (!length)
		return expected("a label's name", at, error);
	selector->labels[selector->n_terms] = g_strndup(at, length);

	struct term *term = &selector->terms[selector->n_terms++];

	at += length + strspn(at + length, SPACE);
	term->negated = at[0] == '!';
	if (term->negated ? at[1] != '=' && at[1] != '~' : at[0] != '=' || at[1] == '=')
		return expected("=, !=, =~ or !~", at, error);

	bool is_pattern = at[1] == '~';

	at += term->negated || is_pattern ? 2 : 1;
	at += strspn(at, SPACE);
	term->value = *at && strchr("\"'`", *at) ? read_quoted(&at) : read_bare(&at, is_pattern);
	if (!term->value)
		return expected("a closing quote", at, error);
	at += strspn(at, SPACE);
	if (*at && *at != ',')
		return expected("a comma", at, error);
	at += *at == ',';
	*text = at + strspn(at, SPACE);
	return !is_pattern || compile(term, error);
}

static bool read_terms(TallySelector *selector, const char *text, GError **error)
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

	return read_terms(selector, text ? text : "", error) ? g_steal_pointer(&selector) : NULL;
}

const char *const *tally_selector_labels(const TallySelector *selector)
{
	static const char *const none[] = { NULL };

	return selector ? (const char *const *)selector->labels : none;
}

static bool term_accepts(const struct term *term, const char *value)
{
	if (!value)
		value = "";
	if (term->pattern)
		return !!g_regex_match(term->pattern, value, 0, NULL) != term->negated;
	return g_str_equal(term->value, value) != term->negated;
}

bool tally_selector_accepts(const TallySelector *selector, const char *name, const char *value)
{
	for (size_t i = 0; selector && i < selector->n_terms; i++)
		if (g_str_equal(selector->labels[i], name) &&
		    !term_accepts(&selector->terms[i], value))
			return false;
	return true;
}

bool tally_selector_matches_source(const TallySelector *selector, GHashTable *labels,
				   const char *const *sample_labels)
{
	for (size_t i = 0; selector && i < selector->n_terms; i++) {
		const char *name = selector->labels[i];

		if (!g_strv_contains(sample_labels, name) &&
		    !term_accepts(&selector->terms[i], g_hash_table_lookup(labels, name)))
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
		    !term_accepts(&selector->terms[i], tally_label_set_value(set, name)))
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
