/* SelectSeries, which is the timeline. */
#include <math.h>

#include "collector/api/pyroscope/handlers.h"
#include "collector/api/pyroscope/matcher.h"
#include "collector/api/pyroscope/points.h"
#include "collector/api/pyroscope/target.h"

#define MAX_SERIES 10000
#define POINT_BYTES (sizeof(Querier__Point) + 2 * sizeof(void *))

static bool read_options(const Querier__SelectSeriesRequest *asked, GStrv *by, GError **error)
{
	if (!call_refuse_stack_filter(asked->stack_trace_selector, "a series", error))
		return false;
	if (asked->n_group_by > MAX_BY_LABELS)
		return tally_fail(error, TALLY_ERROR_INVALID, "groupBy may list at most %d labels",
				  MAX_BY_LABELS);
	*by = labels_stored_names(asked->group_by, asked->n_group_by, error);
	return *by;
}

static bool check_aggregation(const Querier__SelectSeriesRequest *asked, const Timeline *timeline,
			      GError **error)
{
	return !asked->aggregation || !timeline->total ||
	       measure_is_level(timeline->answer.measure) ||
	       tally_fail(error, TALLY_ERROR_UNSUPPORTED,
			  "Tally keeps no single profiles, so it cannot average them\n"
			  "  leave out the aggregation");
}

static void add_labels(const Call *call, Querier__Series *message,
		       const Querier__SelectSeriesRequest *asked, char *const *values)
{
	CALL_LIST(call, message, labels, asked->n_group_by);
	for (size_t i = 0; i < asked->n_group_by; i++) {
		g_autofree char *of_type =
			type_label_value(asked->profile_typeid, asked->group_by[i]);
		const char *value = of_type ?: values[i];

		if (*value)
			message->labels[message->n_labels++] =
				call_label_pair(call, asked->group_by[i], value);
	}
}

static void add_points(const Call *call, Querier__Series *message, const struct grid *grid,
		       const double *values)
{
	CALL_LIST(call, message, points, grid->n);
	for (size_t i = 0; i < grid->n; i++) {
		if (isnan(values[i]))
			continue;

		Querier__Point *point = message->points[message->n_points++] =
			CALL_NEW(call, point);

		point->value = values[i];
		point->timestamp = (grid->first_ns + (int64_t)(i + 1) * grid->step_ns) / NS_PER_MS;
	}
}

static bool reply_series(const Call *call, const Querier__SelectSeriesRequest *asked,
			 const struct grid *grid, const Timeline *timeline, GError **error)
{
	Querier__SelectSeriesResponse reply = QUERIER__SELECT_SERIES_RESPONSE__INIT;
	size_t n_series = timeline->series->len;

	/* The rest come as "[other]" only where the limit is not the caller's. */
	if (asked->limit > 0)
		n_series = MIN(n_series, (size_t)asked->limit);
	if (!call_check(call, n_series * grid->n * POINT_BYTES, error))
		return false;
	CALL_LIST(call, &reply, series, n_series);
	for (size_t i = 0; i < n_series; i++) {
		const struct timeline_series *series =
			&g_array_index(timeline->series, struct timeline_series, i);
		g_autofree double *values = grid_points(grid, timeline, series);
		Querier__Series *message = reply.series[reply.n_series++] = CALL_NEW(call, series);

		add_labels(call, message, asked, series->labels);
		add_points(call, message, grid, values);
	}
	return call_reply(call, &reply, &timeline->answer, error);
}

bool call_select_series(TallyRequest *request, void *context, GError **error)
{
	g_auto(Call) call = call_begin(request, context);
	const Querier__SelectSeriesRequest *asked =
		call_read(&call, &querier__select_series_request__descriptor, error);
	g_auto(GStrv) by = NULL;
	g_autoptr(Selection) selection = NULL;
	g_auto(Timeline) timeline = { 0 };
	struct timeline_options options = { .whole_levels = true };
	struct grid grid;

	if (!asked || !read_options(asked, &by, error) ||
	    !(selection = target_select(&call, TARGET_OF(asked), error)) ||
	    !grid_plan(&grid, selection, asked->step, error))
		return false;
	options.series =
		(struct series_options){ (const char *const *)by, grid_bucket_ns(&grid, selection),
					 asked->limit > 0 ? MIN(asked->limit, MAX_SERIES)
							  : MAX_SERIES };
	return timeline_query(&timeline, selection, &options, error) &&
	       check_aggregation(asked, &timeline, error) &&
	       reply_series(&call, asked, &grid, &timeline, error);
}
