#include "collector/api/v1/parameters.h"

#include "collector/query/grouping.h"
#include "tally/base/list.h"

#define LABEL_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"
#define MAX_SECONDS 1000000000

/* Puts the base's own parameters into `text`. False if it has none but perhaps base_from. */
static bool read_base(struct selection_text *text, const TallyRequest *request)
{
	const char *to = tally_request_parameter(request, "base_to");
	const char *match = tally_request_parameter(request, "base_match");
	const char *captures = tally_request_parameter(request, "base_capture");

	if (!to && !match && !captures)
		return false;
	text->from = tally_request_parameter(request, "base_from") ?: text->from;
	text->to = to ?: text->to;
	text->match = match ?: text->match;
	text->captures = captures ?: text->captures;
	return true;
}

/* The events that are asked for and the one that divides them. With none asked for, that is all. */
static GStrv events_with_per(const char *const *events, const char *per)
{
	static const char *const every[] = { EVERY_EVENT, NULL };
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();

	if (!events || !events[0])
		events = every;
	tally_strv_add_all(all, (const char *const *)events);
	if (!g_strv_contains(events, per))
		g_strv_builder_add(all, per);
	return g_strv_builder_end(all);
}

Selection *parameter_selection(const TallyRequest *request, const struct api *api, unsigned flags,
			       GError **error)
{
	static const char *const choices[] = {
		[IMPORTS_AUTO] = "auto", [IMPORTS_NONE] = "none", [IMPORTS_ONLY] = "only", NULL
	};
	int imports = IMPORTS_AUTO;
	const char *event[2] = { NULL };
	struct selection_text text = {
		.events = event,
		.from = tally_request_parameter(request, "from"),
		.to = tally_request_parameter(request, "to"),
		.match = tally_request_parameter(request, "match"),
		.captures = tally_request_parameter(request, "capture"),
		.all_captures = flags & SELECT_ALL_CAPTURES,
		.all_events = flags & SELECT_ALL_EVENTS,
	};
	bool goes_before = (flags & SELECT_BASE) && !read_base(&text, request);
	g_autoptr(Selection) selection = NULL;
	const char *per = flags & SELECT_PER ? tally_request_parameter(request, "per") : NULL;
	g_auto(GStrv) events = NULL;
	g_autofree char *ago = NULL;
	size_t seconds = 0;

	if (flags & SELECT_MANY_EVENTS)
		text.events = tally_request_parameters(request, "event");
	else
		event[0] = tally_request_parameter(request, "event");
	if (per)
		text.events = (const char *const *)(events = events_with_per(text.events, per));
	if (g_strcmp0(event[0], EVERY_EVENT) == 0) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"this route takes one event\n  GET /v1/labels lists them");
		return NULL;
	}
	if (!parameter_choice(request, "imports", choices, &imports, error))
		return NULL;
	text.imports = imports;
	/* go tool pprof adds `seconds` when it is given -seconds. */
	if (!parameter_count(request, "seconds", MAX_SECONDS, &seconds, error))
		return NULL;
	if (seconds && !text.from)
		text.from = ago = g_strdup_printf("-%zus", seconds);
	selection = selection_new(&api->context, &text, tally_request_unix_ns(request), error);
	if (!selection && (flags & SELECT_BASE))
		g_prefix_error(error, "in the base, ");
	/* reply_bytes() refuses an answer that is past this deadline. */
	if (selection && selection->match)
		tally_selector_set_deadline(selection->match, selection->query.deadline_ns);
	if (selection && goes_before &&
	    !selection_move_before(selection, tally_request_parameter(request, "base_from"), error))
		return NULL;
	return g_steal_pointer(&selection);
}

bool parameter_lens(const TallyRequest *request, TallyLens **lens, GError **error)
{
	struct tally_lens_text text = { tally_request_parameter(request, "group"),
					tally_request_parameter(request, "focus"),
					tally_request_parameter(request, "ignore") };

	*lens = tally_lens_new(&text, error);
	return *lens;
}

bool parameter_count(const TallyRequest *request, const char *name, size_t most, size_t *count,
		     GError **error)
{
	const char *text = tally_request_parameter(request, name);
	guint64 number;

	if (!text)
		return true;
	if (!g_ascii_string_to_unsigned(text, 10, 1, most, &number, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s must be a whole number from 1 to %zu, not '%s'", name, most,
				  text);
	*count = number;
	return true;
}

bool parameter_choice(const TallyRequest *request, const char *name, const char *const *choices,
		      int *choice, GError **error)
{
	const char *text = tally_request_parameter(request, name);
	g_autofree char *list = NULL;

	if (!text)
		return true;
	for (int i = 0; choices[i]; i++) {
		if (g_ascii_strcasecmp(text, choices[i]) == 0) {
			*choice = i;
			return true;
		}
	}
	list = g_strjoinv(", ", (char **)choices);
	return tally_fail(error, TALLY_ERROR_INVALID, "%s cannot be '%s'\n  use one of: %s", name,
			  text, list);
}

bool parameter_check_label(const char *parameter, const char *label, GError **error)
{
	if (!*label || label[strspn(label, LABEL_CHARACTERS)])
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s: '%s' is not a label's name\n  GET /v1/labels lists them",
				  parameter, label);
	return true;
}

bool parameter_by(const TallyRequest *request, const char *otherwise, GStrv *by, GError **error)
{
	*by = g_strsplit(tally_request_parameter(request, "by") ?: otherwise, ",",
			 MAX_BY_LABELS + 1);
	if (g_strv_length(*by) > MAX_BY_LABELS)
		return tally_fail(error, TALLY_ERROR_INVALID, "by may list at most %d labels",
				  MAX_BY_LABELS);
	for (char **label = *by; *label; label++)
		if (!parameter_check_label("by", g_strstrip(*label), error))
			return false;
	return true;
}
