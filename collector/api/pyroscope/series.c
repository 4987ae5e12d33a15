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
		       const Querier__SelectSeriesRequest *asked, char *const *values,
		       const char *capture)
{
	CALL_LIST(call, message, labels, asked->n_group_by + 1);
	if (capture)
		message->labels[message->n_labels++] = call_label_pair(call, "capture", capture);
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

/* A series, and the part of the target that it is of. */
struct line {
	const struct timeline_series *series;
	size_t part;
};

/* Each capture has series of its own, so that none is added to another. */
typedef struct {
	TargetParts parts;
	GStrv by;
	struct grid grids[MAX_TARGET_PARTS];
	Timeline timelines[MAX_TARGET_PARTS];
	GArray *lines;
	bool names_captures; /* nothing else would tell the parts' series apart */
} Plot;

static void plot_clear(Plot *plot)
{
	for (size_t i = 0; i < plot->parts.n; i++)
		timeline_clear(&plot->timelines[i]);
	target_parts_clear(&plot->parts);
	g_strfreev(plot->by);
	g_array_unref(plot->lines);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plot, plot_clear)

/* -1 if the series are not grouped by it. */
static int place_of(const Plot *plot, const char *label)
{
	for (int i = 0; plot->by[i]; i++)
		if (g_str_equal(plot->by[i], label))
			return i;
	return -1;
}

/* By service, each comes from the first capture that has it, as it does when it is selected. */
static bool plot_part(Plot *plot, size_t index, const Querier__SelectSeriesRequest *asked,
		      GError **error)
{
	const struct target_part *part = &plot->parts.items[index];
	Timeline *timeline = &plot->timelines[index];
	bool by_capture = place_of(plot, "capture") >= 0;
	int service = by_capture ? -1 : place_of(plot, SERVICE_LABEL);
	struct timeline_options options = { .whole_levels = true };
	size_t limit = MAX_SERIES;

	if (index && !by_capture && !part->has_own_service)
		return true;
	if (!grid_plan(&plot->grids[index], part->selection, asked->step, error))
		return false;
	if (asked->limit > 0)
		limit = MIN(limit, (size_t)asked->limit + g_hash_table_size(part->shared_services));
	/* A service that is passed over may have any number of series. */
	if (index && asked->n_group_by > 1)
		limit = MAX_SERIES;
	options.series =
		(struct series_options){ (const char *const *)plot->by,
					 grid_bucket_ns(&plot->grids[index], part->selection),
					 limit };
	if (!timeline_query(timeline, part->selection, &options, error) ||
	    !check_aggregation(asked, timeline, error))
		return false;
	plot->names_captures |= index && !by_capture && service < 0;
	/* The rest come as "[other]" only where the limit is not the caller's. */
	if (asked->limit <= 0 || asked->limit > MAX_SERIES)
		limit++;
	for (size_t i = 0; i < MIN(timeline->series->len, limit); i++) {
		struct line line = { &g_array_index(timeline->series, struct timeline_series, i),
				     index };

		if (service < 0 ||
		    !g_hash_table_contains(part->shared_services, line.series->labels[service]))
			g_array_append_val(plot->lines, line);
	}
	return true;
}

static int larger_first(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return COMPARE(b->series->total.value, a->series->total.value);
}

static bool reply_series(const Call *call, const Querier__SelectSeriesRequest *asked, Plot *plot,
			 GError **error)
{
	Querier__SelectSeriesResponse reply = QUERIER__SELECT_SERIES_RESPONSE__INIT;
	size_t n_series = plot->lines->len;

	if (asked->limit > 0) {
		g_array_sort(plot->lines, larger_first);
		n_series = MIN(n_series, (size_t)asked->limit);
	}
	if (!call_check(call, n_series * plot->grids[0].n * POINT_BYTES, error))
		return false;
	CALL_LIST(call, &reply, series, n_series);
	for (size_t i = 0; i < n_series; i++) {
		const struct line *line = &g_array_index(plot->lines, struct line, i);
		const struct grid *grid = &plot->grids[line->part];
		g_autofree double *values =
			grid_points(grid, &plot->timelines[line->part], line->series);
		Querier__Series *message = reply.series[reply.n_series++] = CALL_NEW(call, series);

		add_labels(call, message, asked, line->series->labels,
			   plot->names_captures ? plot->parts.items[line->part].capture : NULL);
		add_points(call, message, grid, values);
	}
	return call_reply(call, &reply, &plot->timelines[0].answer, error);
}

bool call_select_series(TallyRequest *request, void *context, GError **error)
{
	g_auto(Call) call = call_begin(request, context);
	const Querier__SelectSeriesRequest *asked =
		call_read(&call, &querier__select_series_request__descriptor, error);
	g_auto(Plot) plot = { .lines = g_array_new(false, false, sizeof(struct line)) };

	if (!asked || !read_options(asked, &plot.by, error) ||
	    !target_select(&plot.parts, &call, TARGET_OF(asked), error))
		return false;
	for (size_t i = 0; i < plot.parts.n; i++)
		if (!plot_part(&plot, i, asked, error))
			return false;
	return reply_series(&call, asked, &plot, error);
}
