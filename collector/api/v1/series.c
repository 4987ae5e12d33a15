/* The routes that answer with series over time. */
#include "collector/api/v1/csv.h"
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/query/buckets.h"
#include "collector/query/counters.h"
#include "collector/query/timeline.h"

#define USUAL_SERIES 20

static bool read_by(const TallyRequest *request, GStrv *by, GError **error)
{
	*by = g_strsplit(tally_request_parameter(request, "by") ?: "", ",", MAX_BY_LABELS + 1);
	if (g_strv_length(*by) > MAX_BY_LABELS)
		return tally_fail(error, TALLY_ERROR_INVALID, "by may list at most %d labels",
				  MAX_BY_LABELS);
	for (char **label = *by; *label; label++)
		if (!parameter_check_label("by", g_strstrip(*label), error))
			return false;
	return true;
}

/* `by` gets what the options borrow. */
static bool read_options(const TallyRequest *request, struct series_options *options, GStrv *by,
			 GError **error)
{
	const char *step = tally_request_parameter(request, "step");

	if (!read_by(request, by, error))
		return false;
	*options =
		(struct series_options){ (const char *const *)*by, STEP_AUTOMATIC, USUAL_SERIES };
	if (step && !tally_parse_duration(step, &options->step_ns, error)) {
		g_prefix_error(error, "step: ");
		return false;
	}
	return parameter_count(request, "limit", MAX_ROWS, &options->limit, error);
}

bool get_timeline(TallyRequest *request, void *api, GError **error)
{
	const char *function = tally_request_parameter(request, "function");
	struct series_options options;
	g_auto(Asked) asked = { 0 };
	g_auto(GStrv) by = NULL;
	enum tally_value value;

	return read_options(request, &options, &by, error) &&
	       tally_value_parse(tally_request_parameter(request, "value"), &value, error) &&
	       asked_survey(&asked, request, api, ASK_ONE_EVENT, error) &&
	       reply_answer(request,
			    timeline_answer(asked.survey, &options, value, function, error));
}

static bool check_counted_by(const char *const *by, GError **error)
{
	for (; *by; by++)
		if (tally_label_is_of_sample(*by))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"counters are read for a whole capture, and have no '%s'\n"
				"  GET /v1/timeline?by=%s splits the samples instead",
				*by, *by);
	return true;
}

bool get_counters(TallyRequest *request, void *api, GError **error)
{
	static const char *const formats[] = { "json", "csv", NULL };
	g_autoptr(json_t) answer = NULL;
	struct series_options options;
	g_auto(Asked) asked = { 0 };
	g_auto(GStrv) by = NULL;
	int as_csv = false;
	GString *csv;

	if (read_options(request, &options, &by, error) && check_counted_by(options.by, error) &&
	    parameter_choice(request, "format", formats, &as_csv, error) &&
	    asked_survey(&asked, request, api, ASK_EVENTS, error))
		answer = counters_answer(asked.survey, &options, error);
	if (!answer || !as_csv)
		return reply_answer(request, g_steal_pointer(&answer));
	csv = g_string_new(NULL);
	csv_write_counters(csv, answer, options.by);
	reply_rendered(request, answer, "text/csv; charset=utf-8", g_string_free_to_bytes(csv));
	return true;
}
