#include "tally/profile/lens.h"

#include "tally/base/regex.h"
#include "tally/base/text.h"

#define MAX_PATTERN_BYTES 4096

struct pattern {
	char *text;
	TallyRegex *regex; /* NULL if there is none */
};

struct TallyLens {
	bool groups_files;
	struct pattern focus, ignore;
	int64_t deadline_ns;
};

static bool read_pattern(struct pattern *pattern, const char *name, const char *text,
			 GError **error)
{
	if (!text || !*text)
		return true;
	if (strlen(text) > MAX_PATTERN_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s is longer than %d bytes\n  use a shorter pattern", name,
				  MAX_PATTERN_BYTES);
	*pattern = (struct pattern){ g_strdup(text), tally_regex_new_search(text, error) };
	if (!pattern->regex)
		g_prefix_error(error, "%s: ", name);
	return pattern->regex;
}

TallyLens *tally_lens_new(const struct tally_lens_text *text, GError **error)
{
	g_autoptr(TallyLens) lens = g_new0(TallyLens, 1);
	const char *group = text->group && *text->group ? text->group : "function";

	lens->groups_files = g_ascii_strcasecmp(group, "file") == 0;
	if (!lens->groups_files && g_ascii_strcasecmp(group, "function") != 0) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"group cannot be '%s'\n  use function or file", group);
		return NULL;
	}
	if (!read_pattern(&lens->focus, "focus", text->focus, error) ||
	    !read_pattern(&lens->ignore, "ignore", text->ignore, error))
		return NULL;
	return g_steal_pointer(&lens);
}

static void pattern_clear(struct pattern *pattern)
{
	g_free(pattern->text);
	g_clear_pointer(&pattern->regex, tally_regex_free);
}

void tally_lens_free(TallyLens *lens)
{
	pattern_clear(&lens->focus);
	pattern_clear(&lens->ignore);
	g_free(lens);
}

void tally_lens_set_deadline(TallyLens *lens, int64_t monotonic_ns)
{
	if (lens)
		lens->deadline_ns = monotonic_ns;
}

bool tally_lens_groups_files(const TallyLens *lens)
{
	return lens && lens->groups_files;
}

bool tally_lens_has_patterns(const TallyLens *lens)
{
	return lens && (lens->focus.regex || lens->ignore.regex);
}

void tally_lens_set_json(json_t *object, const TallyLens *lens)
{
	json_object_set_new(object, "group",
			    json_string(tally_lens_groups_files(lens) ? "file" : "function"));
	json_object_set_new(object, "focus", tally_json_text(lens ? lens->focus.text : NULL));
	json_object_set_new(object, "ignore", tally_json_text(lens ? lens->ignore.text : NULL));
}

static void write_pattern(GString *out, const char *verb, const struct pattern *pattern)
{
	if (!pattern->regex)
		return;
	g_string_append_printf(out, "%s the stacks with a frame that matches ", verb);
	tally_text_append_printable(out, pattern->text);
	g_string_append_c(out, '\n');
}

void tally_lens_write_note(GString *out, const TallyLens *lens)
{
	if (!lens)
		return;
	if (lens->groups_files)
		g_string_append(out, "each frame is a file\n");
	write_pattern(out, "only", &lens->focus);
	write_pattern(out, "without", &lens->ignore);
}

static bool holds_match(const struct pattern *pattern, const char *text)
{
	return pattern->regex && tally_regex_matches(pattern->regex, text);
}

unsigned tally_lens_mark(const TallyLens *lens, const char *text)
{
	if (!text || !*text || !tally_lens_has_patterns(lens) ||
	    (lens->deadline_ns && tally_monotonic_ns() > lens->deadline_ns))
		return 0;

	g_autofree char *shown = tally_text_printable(text);

	return (holds_match(&lens->focus, shown) ? MARK_FOCUS : 0) |
	       (holds_match(&lens->ignore, shown) ? MARK_IGNORE : 0);
}

unsigned tally_lens_mark_function(const TallyLens *lens, const struct tally_function *function)
{
	if (!tally_lens_has_patterns(lens))
		return 0;

	g_autoptr(GString) name = g_string_new(NULL);

	tally_function_display(name, function);
	return tally_lens_mark(lens, name->str) |
	       (lens->groups_files ? tally_lens_mark(lens, tally_function_file(function)) : 0);
}

bool tally_lens_keeps(const TallyLens *lens, unsigned marks)
{
	return !(marks & MARK_IGNORE) && (marks & MARK_FOCUS || !lens || !lens->focus.regex);
}
