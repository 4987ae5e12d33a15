#include "collector/api/v1/parameters.h"

#define LABEL_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"
#define MAX_SECONDS 1000000000

void asked_clear(Asked *asked)
{
	g_clear_pointer(&asked->survey, survey_free);
	g_clear_pointer(&asked->selection, selection_free);
}

/* False if the base differs only in lying before the selection, and `text` is then left alone. */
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

bool asked_select(Asked *asked, const TallyRequest *request, const struct api *api, unsigned asking,
		  GError **error)
{
	struct selection_text text = {
		.events = asked->event,
		.from = tally_request_parameter(request, "from"),
		.to = tally_request_parameter(request, "to"),
		.match = tally_request_parameter(request, "match"),
		.captures = tally_request_parameter(request, "capture"),
		.all_captures = asking & ASK_ALL_CAPTURES,
	};
	bool goes_before = (asking & ASK_BASE) && !read_base(&text, request);
	g_autofree char *ago = NULL;
	size_t seconds = 0;

	if (asking & ASK_EVENTS)
		text.events = tally_request_parameters(request, "event");
	else
		asked->event[0] = tally_request_parameter(request, "event");
	if (g_strcmp0(asked->event[0], EVERY_EVENT) == 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "this route takes one event\n  GET /v1/labels lists them");
	/* go tool pprof adds `seconds` when it is given -seconds. */
	if (!parameter_count(request, "seconds", MAX_SECONDS, &seconds, error))
		return false;
	if (seconds && !text.from)
		text.from = ago = g_strdup_printf("-%zus", seconds);
	asked->selection =
		selection_new(&api->archive, &text, tally_request_unix_ns(request), error);
	if (!asked->selection && (asking & ASK_BASE))
		g_prefix_error(error, "in the base, ");
	if (!asked->selection || !goes_before)
		return asked->selection;
	return selection_move_back(asked->selection, tally_request_parameter(request, "base_from"),
				   error);
}

bool asked_survey(Asked *asked, const TallyRequest *request, const struct api *api, unsigned asking,
		  GError **error)
{
	if (asked_select(asked, request, api, asking, error))
		asked->survey = survey_take(asked->selection, error);
	return asked->survey;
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
