/* The characters of a regular expression: escapes, classes and letter case. */
#include <string.h>

#include "proto/base/regex.h"

#define MAX_CHARACTER 0x10ffff
#define REPLACEMENT_CHARACTER 0xfffd
#define MAX_PROPERTY_BYTES 40

/* Texts hold no NUL, so no range needs one. */
static const struct {
	const char *name, *ranges;
} named_classes[] = {
	{ "alnum", "09AZaz" },	 { "alpha", "AZaz" },	 { "ascii", "\x01\x7f" },
	{ "blank", "\t\t  " },	 { "digit", "09" },	 { "cntrl", "\x01\x1f\x7f\x7f" },
	{ "graph", "!~" },	 { "lower", "az" },	 { "print", " ~" },
	{ "punct", "!/:@[`{~" }, { "space", "\t\r  " },	 { "upper", "AZ" },
	{ "word", "09AZ__az" },	 { "xdigit", "09AFaf" },
};

bool regex_refuse(GError **error, const char *at, const char *problem, const char *remedy)
{
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "the regular expression has %s at '%.40s'\n  %s", problem, at,
			  remedy ?: "use RE2's syntax, as in Prometheus");
}

gunichar regex_take_character(const char **at)
{
	unsigned char byte = **at;

	if (byte < 0x80) {
		*at += byte != 0;
		return byte;
	}

	gunichar character = g_utf8_get_char_validated(*at, -1);

	if (!g_unichar_validate(character)) {
		++*at;
		return REGEX_RAW_BYTE + byte;
	}
	*at = g_utf8_next_char(*at);
	return character;
}

/* Returns how many digits it read. It stops once the number is too large for a character. */
static unsigned read_digits(const char **at, int base, unsigned most, gunichar *number)
{
	unsigned n = 0;

	for (*number = 0; n < most && *number <= MAX_CHARACTER; n++, ++*at) {
		int digit = g_ascii_xdigit_value(**at);

		if (digit < 0 || digit >= base)
			break;
		*number = *number * base + digit;
	}
	return n;
}

/* `at` is just past the x of \x41 or \x{41}. */
static bool read_hex(const char **at, gunichar *character)
{
	if (**at != '{')
		return read_digits(at, 16, 2, character) == 2;
	++*at;
	return read_digits(at, 16, UINT_MAX, character) && *character <= MAX_CHARACTER &&
	       regex_take_character(at) == '}';
}

bool regex_read_character(const char **at, gunichar *character, GError **error)
{
	static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
	const char *start = *at;

	*character = regex_take_character(at);
	if (*character != '\\')
		return true;

	char first = **at;
	const char *letter = first ? strchr(letters, first) : NULL;

	if (g_ascii_isdigit(first))
		return read_digits(at, 8, 3, character) > 1 || first == '0' ||
		       regex_refuse(error, start, "a back-reference",
				    "those cannot be matched in linear time; spell the text out");
	*character = regex_take_character(at);
	if (letter)
		*character = (gunichar)controls[letter - letters];
	else if (first == 'x' ? !read_hex(at, character) : !first || g_ascii_isalpha(first))
		return regex_refuse(error, start, "an unknown escape", NULL);
	return true;
}

static bool is_class_escape(const char *at)
{
	return at[0] == '\\' && at[1] && strchr("dDsSwWpP", at[1]);
}

bool regex_class_starts(const char *at)
{
	return *at == '[' || is_class_escape(at);
}

/* `at` is just past the p of \pL or \p{Greek}. GLib has the tables, and looks at one character. */
static bool read_property(const char **at, struct regex_item *item)
{
	bool braced = **at == '{', negated = braced && (*at)[1] == '^';
	const char *name = *at + braced + negated;
	size_t length =
		MIN(strspn(name, G_CSET_A_2_Z G_CSET_a_2_z "_"), braced ? MAX_PROPERTY_BYTES : 1);

	if (!length || (braced && name[length] != '}'))
		return false;

	g_autofree char *pattern = g_strdup_printf("\\p{%.*s}", (int)length, name);

	*at = name + length + braced;
	item->negated ^= negated;
	item->property = g_regex_new(pattern, 0, 0, NULL);
	return item->property;
}

static bool read_class_escape(const char **at, struct regex_item *item, GError **error)
{
	const char *start = *at;
	char letter = g_ascii_tolower(start[1]);

	item->negated = g_ascii_isupper(start[1]);
	*at += 2;
	if (letter == 'p')
		return read_property(at, item) ||
		       regex_refuse(error, start, "an unknown Unicode class", NULL);
	item->ranges = letter == 'd' ? "09" : letter == 's' ? "\t\n\f\r  " : "09AZ__az";
	return true;
}

/* [:alpha:] or [:^alpha:], whose closing colon is at `end`. */
static bool read_named_class(const char **at, const char *end, struct regex_item *item,
			     GError **error)
{
	item->negated = (*at)[2] == '^';

	const char *start = *at + 2 + item->negated;
	g_autofree char *name = g_strndup(start, end - start);

	for (size_t i = 0; i < G_N_ELEMENTS(named_classes); i++)
		if (g_str_equal(name, named_classes[i].name))
			item->ranges = named_classes[i].ranges;
	if (!item->ranges)
		return regex_refuse(error, *at, "an unknown class", NULL);
	*at = end + 2;
	return true;
}

static bool read_range(const char **at, struct regex_item *item, GError **error)
{
	const char *start = *at;

	if (!regex_read_character(at, &item->first, error))
		return false;
	item->last = item->first;
	if ((*at)[0] != '-' || !(*at)[1] || (*at)[1] == ']')
		return true;
	++*at;
	return regex_read_character(at, &item->last, error) &&
	       (item->first <= item->last ||
		regex_refuse(error, start, "a range that runs backwards", NULL));
}

static bool read_item(TallyRegex *regex, const char **at, GError **error)
{
	const char *name_end = g_str_has_prefix(*at, "[:") ? strstr(*at + 2, ":]") : NULL;
	struct regex_item item = { 0 };

	if (name_end		   ? !read_named_class(at, name_end, &item, error)
	    : is_class_escape(*at) ? !read_class_escape(at, &item, error)
				   : !read_range(at, &item, error))
		return false;
	regex->n_properties += item.property != NULL;
	g_array_append_val(regex->items, item);
	return true;
}

bool regex_read_class(TallyRegex *regex, const char **at, bool ignores_case, GError **error)
{
	const char *start = *at;
	bool bracketed = *start == '[';
	struct regex_class class = { regex->items->len, 0, bracketed && start[1] == '^',
				     ignores_case };

	*at += bracketed + class.negated;
	/* A bracket that comes first is a member. */
	do {
		if (!**at)
			return regex_refuse(error, start, "no closing ]", NULL);
		if (!read_item(regex, at, error))
			return false;
		class.n_items++;
	} while (bracketed && **at != ']');
	*at += bracketed;
	g_array_append_val(regex->classes, class);
	return true;
}

void regex_add_class(TallyRegex *regex, gunichar character, bool negated, bool ignores_case)
{
	struct regex_class class = { regex->items->len, 1, negated, ignores_case };
	struct regex_item item = { character, character };

	g_array_append_val(regex->items, item);
	g_array_append_val(regex->classes, class);
}

static bool item_has(const struct regex_item *item, gunichar character)
{
	gunichar valid = character < REGEX_RAW_BYTE ? character : REPLACEMENT_CHARACTER;
	char text[8] = { 0 };

	if (item->property) {
		g_unichar_to_utf8(valid, text);
		return g_regex_match(item->property, text, 0, NULL);
	}
	if (!item->ranges)
		return (character >= item->first && character <= item->last) ||
		       (valid >= item->first && valid <= item->last);
	for (const char *range = item->ranges; *range; range += 2)
		if (character >= (gunichar)range[0] && character <= (gunichar)range[1])
			return true;
	return false;
}

/* The same for all cases of a letter. Turkish has a dotted I and a dotless i, which stay apart. */
static gunichar fold(gunichar character)
{
	if (character == 0x130 || character == 0x131 || character >= REGEX_RAW_BYTE)
		return character;
	return g_unichar_tolower(g_unichar_toupper(character));
}

static bool item_has_any_case(const struct regex_item *item, gunichar character)
{
	gunichar lower = fold(character), upper = g_unichar_toupper(lower);

	return item_has(item, character) || item_has(item, lower) ||
	       (fold(upper) == lower && item_has(item, upper)) || fold(item->first) == lower;
}

bool regex_class_has(const TallyRegex *regex, unsigned index, gunichar character)
{
	const struct regex_class *class = &g_array_index(regex->classes, struct regex_class, index);

	for (unsigned i = class->first_item; i < class->first_item + class->n_items; i++) {
		const struct regex_item *item = &g_array_index(regex->items, struct regex_item, i);
		bool has = class->ignores_case ? item_has_any_case(item, character)
					       : item_has(item, character);

		if (has != item->negated)
			return !class->negated;
	}
	return class->negated;
}
