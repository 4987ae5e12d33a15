/*
 * The survey's totals choose the groups to show before any series is read, so memory grows with
 * the answer and not with the fleet.
 */
#include "collector/query/counters.h"

#include <math.h>

#include "collector/query/amount.h"
#include "collector/query/answer.h"
#include "collector/query/buckets.h"
#include "collector/query/outliers.h"
#include "tally/base/intern.h"
#include "tally/profile/profile.h"

/* About what one point of one series takes, with its JSON. */
#define POINT_BYTES 320

/* The buckets in which one capture of one host has added to one series. */
struct reporter {
	const char *agent, *capture; /* the survey's own */
	size_t series;
	struct bucket_set buckets;
};

typedef struct Counters {
	const Survey *survey;
	Columns columns;
	Grouping grouping;
	struct buckets buckets;
	GArray *ranked;
	size_t limit, n_rows; /* a last row past the limit holds all other groups */
	GHashTable *row_of_source;
	struct amount *points; /* by row, then event, then bucket, with the total after those */
	struct tally_intern reporters;
} Counters;

static void counters_clear(Counters *counters)
{
	columns_clear(&counters->columns);
	grouping_clear(&counters->grouping);
	g_clear_pointer(&counters->ranked, g_array_unref);
	g_hash_table_unref(counters->row_of_source);
	g_free(counters->points);
	tally_intern_clear(&counters->reporters);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Counters, counters_clear)

/* A group scores its greatest share of any one event. */
static void score_groups(Counters *counters, const size_t *groups, size_t column,
			 long double *scores)
{
	size_t n_groups = counters->grouping.groups->len;
	g_autofree struct amount *amounts = g_new0(struct amount, n_groups + 1);
	const GPtrArray *sources = counters->survey->sources;

	for (size_t i = 0; i < sources->len; i++) {
		for (size_t r = 0; r < surveyed_n_readings(sources->pdata[i]); r++) {
			const struct reading *reading = surveyed_reading(sources->pdata[i], r);

			if (!reading->primary ||
			    reading->event != columns_event(&counters->columns, column))
				continue;
			amount_add(&amounts[groups[i]], &reading->facts);
			amount_add(&amounts[n_groups], &reading->facts);
		}
	}
	for (size_t group = 0; group < n_groups && amounts[n_groups].value; group++)
		scores[group] = fmaxl(scores[group],
				      (long double)amounts[group].value / amounts[n_groups].value);
}

static void choose_rows(Counters *counters)
{
	const GPtrArray *sources = counters->survey->sources;
	g_autofree size_t *groups = g_new0(size_t, sources->len + 1);
	g_autofree size_t *rows = g_new0(size_t, sources->len + 1);
	g_autofree long double *scores = g_new0(long double, sources->len + 1);

	for (size_t i = 0; i < sources->len; i++) {
		const struct surveyed *source = sources->pdata[i];

		if (source->readings)
			groups[i] = grouping_add_source(&counters->grouping, &source->is);
	}
	for (size_t column = 0; column < counters->columns.events->len; column++)
		score_groups(counters, groups, column, scores);
	counters->ranked = grouping_rank(&counters->grouping, scores);
	counters->n_rows = MIN(counters->ranked->len, counters->limit + 1);
	for (size_t rank = 0; rank < counters->ranked->len; rank++)
		rows[g_array_index(counters->ranked, size_t, rank)] = MIN(rank, counters->limit);
	for (size_t i = 0; i < sources->len; i++)
		if (surveyed_n_readings(sources->pdata[i]))
			g_hash_table_insert(counters->row_of_source, sources->pdata[i],
					    GSIZE_TO_POINTER(rows[groups[i]]));
}

static size_t series_index(const Counters *counters, size_t row, size_t column)
{
	return row * counters->columns.events->len + column;
}

static struct amount *points_of(const Counters *counters, size_t series)
{
	return &counters->points[series * (counters->buckets.n + 1)];
}

static bool add_facts(void *context, const struct store_facts *facts, GError **error)
{
	Counters *counters = context;
	const struct surveyed *source = survey_find(counters->survey, facts->source->id);
	ptrdiff_t column = columns_find(&counters->columns, facts->event);
	size_t bucket = buckets_index(&counters->buckets, facts->bucket_ns);
	struct reporter key, *reporter;
	struct amount *points;
	void *row;

	if (!facts->primary || column < 0 ||
	    !g_hash_table_lookup_extended(counters->row_of_source, source, NULL, &row))
		return true;
	key.agent = source->is.agent;
	key.capture = source->is.capture;
	key.series = series_index(counters, GPOINTER_TO_SIZE(row), column);
	points = points_of(counters, key.series);
	amount_add(&points[bucket], &facts->facts);
	amount_add(&points[counters->buckets.n], &facts->facts);
	if (!tally_estimate_of(&facts->facts).known)
		return true;
	reporter = tally_intern_row(&counters->reporters,
				    tally_intern_add(&counters->reporters, &key));
	points[bucket].hosts += bucket_set_add(&reporter->buckets, bucket);
	return true;
}

static json_t *labels_json(const Counters *counters, size_t row)
{
	return grouping_labels_json(
		&counters->grouping,
		row < counters->limit ? g_array_index(counters->ranked, size_t, row) : SIZE_MAX);
}

static json_t *value_json(const struct amount *amount)
{
	return amount->known ? tally_json_sum(amount->value) : json_null();
}

static json_t *series_json(const Counters *counters, size_t row, size_t column)
{
	const struct amount *points = points_of(counters, series_index(counters, row, column));
	const struct amount *total = &points[counters->buckets.n];
	const char *event = columns_event(&counters->columns, column);
	json_t *values = json_array(), *rates = json_array(), *running = json_array();
	json_t *scaled = json_array(), *hosts = json_array();

	for (const struct amount *point = points; point < total; point++) {
		json_array_append_new(values, value_json(point));
		json_array_append_new(rates, tally_json_real(amount_rate(point) * point->hosts));
		json_array_append_new(running, tally_json_real(amount_running(point)));
		json_array_append_new(scaled,
				      point->known ? json_boolean(point->scaled) : json_null());
		json_array_append_new(hosts, json_integer(point->hosts));
	}
	return json_pack("{so ss so ss so so so so so so}", "event", tally_json_text(event), "unit",
			 tally_event_unit(event), "labels", labels_json(counters, row), "state",
			 tally_counter_state_name(amount_state(total)), "total", value_json(total),
			 "values", values, "rates", rates, "running", running, "scaled", scaled,
			 "hosts", hosts);
}

/* Of mean rates, which stay comparable where some hosts lack one of the two events. */
static json_t *ratio_json(const struct amount *above, const struct amount *below)
{
	return tally_json_real(amount_rate(above) / amount_rate(below));
}

static json_t *metric_json(const Counters *counters, size_t row, const struct tally_ratio *ratio)
{
	const struct amount *above =
		points_of(counters, series_index(counters, row, ratio->numerator));
	const struct amount *below =
		points_of(counters, series_index(counters, row, ratio->denominator));
	const struct tally_ratio_input *counted =
		columns_input(&counters->columns, ratio->numerator);
	size_t n = counters->buckets.n;
	json_t *values;

	if (!above[n].known || !below[n].known)
		return NULL;
	values = json_array();
	for (size_t bucket = 0; bucket < n; bucket++)
		json_array_append_new(values, ratio_json(&above[bucket], &below[bucket]));
	return json_pack("{ss ss sb so so so so so so}", "name", ratio->kind->name, "description",
			 ratio->kind->description, "is_share", ratio->kind->is_share, "numerator",
			 tally_json_text(counted->event), "denominator",
			 tally_json_text(columns_event(&counters->columns, ratio->denominator)),
			 "group", ratio->one_group ? json_integer(counted->group) : json_null(),
			 "labels", labels_json(counters, row), "value",
			 ratio_json(&above[n], &below[n]), "values", values);
}

static void set_series(const Counters *counters, json_t *answer)
{
	json_t *series = json_array(), *metrics = json_array();

	for (size_t column = 0; column < counters->columns.events->len; column++)
		for (size_t row = 0; row < counters->n_rows; row++)
			if (points_of(counters,
				      series_index(counters, row, column))[counters->buckets.n]
				    .reported)
				json_array_append_new(series, series_json(counters, row, column));
	for (size_t i = 0; i < counters->columns.ratios->len; i++) {
		for (size_t row = 0; row < counters->n_rows; row++) {
			json_t *metric =
				metric_json(counters, row, columns_ratio(&counters->columns, i));

			if (metric)
				json_array_append_new(metrics, metric);
		}
	}
	json_object_set_new(answer, "series", series);
	json_object_set_new(answer, "metrics", metrics);
}

static bool read_points(Counters *counters, int64_t step_ns, GError **error)
{
	const Selection *selection = counters->survey->selection;
	size_t n_points;

	if (!buckets_plan(&counters->buckets, counters->survey, step_ns, error))
		return false;
	choose_rows(counters);
	n_points = series_index(counters, counters->n_rows, 0) * (counters->buckets.n + 1);
	if (!selection_check(selection, counters->survey->bytes + n_points * POINT_BYTES, error))
		return false;
	counters->points = g_new0(struct amount, n_points + 1);
	return store_facts(selection->archive->store, &counters->buckets.query, add_facts, counters,
			   error);
}

json_t *counters_answer(const Survey *survey, const struct series_options *options, GError **error)
{
	g_auto(Counters) counters = { survey, columns_of(survey), grouping_new(options->by),
				      .limit = options->limit,
				      .row_of_source = g_hash_table_new(NULL, NULL) };
	g_autoptr(Roll) roll = NULL;
	json_t *answer;

	tally_intern_init(&counters.reporters, offsetof(struct reporter, buckets),
			  sizeof(struct reporter));
	roll = read_points(&counters, options->step_ns, error) ? roll_call(survey, error) : NULL;
	answer = roll ? answer_of_roll(survey, roll, !counters.n_rows, error) : NULL;
	if (!answer)
		return NULL;
	buckets_describe(&counters.buckets, answer);
	set_series(&counters, answer);
	json_object_set_new(answer, "outliers",
			    outliers_json(roll, &counters.columns, options->by));
	return answer;
}
