/* The routes that answer with series over time. */
#include "collector/api/v1/csv.h"
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_series.h"

#define DEFAULT_SERIES 20
#define CSV_TYPE "text/csv; charset=utf-8"

static const char *const formats[] = { "json", "csv", NULL };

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
						    tally_request_parameter(request, "function"),
					    .sort = SORT_TOTAL };
	g_autoptr(TallyLens) lens = NULL;
	g_autoptr(Selection) selection = NULL;
	g_auto(GStrv) by = NULL;
	g_auto(Timeline) timeline = { 0 };
	int as_csv = false;

	if (!read_options(request, &options.series, &by, error) ||
	    !tally_value_parse(tally_request_parameter(request, "value"), &options.value, error) ||
	    !tally_frames_parse(tally_request_parameter(request, "frames"), &options.frames,
				error) ||
	    !tally_sort_parse(tally_request_parameter(request, "sort"), &options.sort, error) ||
	    !parameter_choice(request, "format", formats, &as_csv, error) ||
	    !parameter_lens(request, &lens, error))
		return false;
	options.lens = lens;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	if (!selection || !timeline_query(&timeline, selection, &options, error))
		return false;
	reply_begin(&timeline.answer);
	if (as_csv)
		return reply_bytes(request, &timeline.answer, CSV_TYPE,
				   csv_of_timeline(&timeline, reply_max_bytes(&timeline.answer)));
	return reply_json(request, &timeline.answer, timeline_json(&timeline));
}

bool get_counters(TallyRequest *request, void *api, GError **error)
{
	static const char *const ranks[] = { [RANK_TOTAL] = "total", [RANK_PEAK] = "peak", NULL };
	g_autoptr(Selection) selection = NULL;
	g_auto(GStrv) by = NULL;
	g_auto(Counters) counters = { 0 };
	struct counter_options options = { .per = tally_request_parameter(request, "per") };
	int as_csv = false, rank = RANK_TOTAL;

	if (!read_options(request, &options.series, &by, error) ||
	    !parameter_choice(request, "rank", ranks, &rank, error) ||
	    !parameter_choice(request, "format", formats, &as_csv, error))
		return false;
	options.rank = rank;
	selection = parameter_selection(request, api, SELECT_MANY_EVENTS | SELECT_PER, error);
	if (!selection || !counters_query(&counters, selection, &options, error))
		return false;
	reply_begin(&counters.answer);
	if (as_csv)
		return reply_bytes(request, &counters.answer, CSV_TYPE,
				   csv_of_counters(&counters, reply_max_bytes(&counters.answer)));
	return reply_json(request, &counters.answer, counters_json(&counters));
}
