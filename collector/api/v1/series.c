/* The routes that answer with series over time. */
#include "collector/api/v1/csv.h"
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_series.h"

#define DEFAULT_SERIES 20

/* `by` gets what the options borrow. */
static bool read_options(const TallyRequest *request, struct series_options *options, GStrv *by,
			 GError **error)
{
	const char *step = tally_request_parameter(request, "step");

	if (!parameter_by(request, "", by, error))
		return false;
	*options =
		(struct series_options){ (const char *const *)*by, STEP_AUTOMATIC, DEFAULT_SERIES };
	if (step && !tally_parse_duration(step, &options->step_ns, error)) {
		g_prefix_error(error, "step: ");
		return false;
	}
	return parameter_count(request, "limit", MAX_ROWS, &options->limit, error);
}

bool get_timeline(TallyRequest *request, void *api, GError **error)
{
	struct timeline_options options = { .function =
						    tally_request_parameter(request, "function") };
	g_autoptr(Selection) selection = NULL;
	g_auto(GStrv) by = NULL;
	g_auto(Timeline) timeline = { 0 };

	if (!read_options(request, &options.series, &by, error) ||
	    !tally_value_parse(tally_request_parameter(request, "value"), &options.value, error) ||
	    !tally_frames_parse(tally_request_parameter(request, "frames"), &options.frames, error))
		return false;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	return selection && timeline_query(&timeline, selection, &options, error) &&
	       reply_begin(&timeline.answer) &&
	       reply_json(request, &timeline.answer, timeline_json(&timeline));
}

bool get_counters(TallyRequest *request, void *api, GError **error)
{
	static const char *const formats[] = { "json", "csv", NULL };
	static const char *const ranks[] = { [RANK_TOTAL] = "total", [RANK_PEAK] = "peak", NULL };
	g_autoptr(Selection) selection = NULL;
	g_auto(GStrv) by = NULL;
	g_auto(Counters) counters = { 0 };
	struct series_options options;
	int as_csv = false, rank = RANK_TOTAL;

	if (!read_options(request, &options, &by, error) ||
	    !parameter_choice(request, "rank", ranks, &rank, error) ||
	    !parameter_choice(request, "format", formats, &as_csv, error))
		return false;
	selection = parameter_selection(request, api, SELECT_MANY_EVENTS, error);
	if (!selection || !counters_query(&counters, selection, &options, rank, error))
		return false;
	reply_begin(&counters.answer);
	if (as_csv)
		return reply_bytes(request, &counters.answer, "text/csv; charset=utf-8",
				   csv_of_counters(&counters, reply_max_bytes(&counters.answer)));
	return reply_json(request, &counters.answer, counters_json(&counters));
}
