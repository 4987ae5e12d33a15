/*
 * The totals over the range choose the groups to show before any series is read, so memory grows
 * with the answer and not with the fleet.
 */
#include "collector/query/counters.h"

#include <math.h>

#include "collector/query/counter_sum.h"
#include "tally/base/intern.h"
#include "tally/profile/profile.h"

/* About what one point of one series takes, with its JSON. */
#define POINT_BYTES 320

/* The buckets in which one capture of one host has added to one series. */
struct reporter {
	const char *agent, *capture; /* interned by the source list */
	size_t series;
	struct bucket_set buckets;
};

typedef struct CounterTable {
	const SourceList *sources;
	CounterEvents events;
	Grouping grouping;
	struct buckets buckets;
	GArray *ranked;
	size_t limit, n_rows; /* a last row past the limit holds all other groups */
	GHashTable *row_of_source;
	struct counter_sum
		*points; /* by row, then event, then bucket, with the total after those */
	struct tally_intern reporters;
} CounterTable;

static void table_clear(CounterTable *table)
{
	counter_events_clear(&table->events);
	grouping_clear(&table->grouping);
	g_clear_pointer(&table->ranked, g_array_unref);
	g_hash_table_unref(table->row_of_source);
	g_free(table->points);
	tally_intern_clear(&table->reporters);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CounterTable, table_clear)

/* A group scores its greatest share of any one event. */
static void score_groups(CounterTable *table, const size_t *groups, size_t event,
			 long double *scores)
{
	size_t n_groups = table->grouping.groups->len;
	g_autofree struct counter_sum *sums = g_new0(struct counter_sum, n_groups + 1);
	const GPtrArray *sources = table->sources->items;

	for (size_t i = 0; i < sources->len; i++) {
		for (size_t r = 0; r < source_info_n_readings(sources->pdata[i]); r++) {
			const struct reading *reading = source_info_reading(sources->pdata[i], r);

			if (!reading->primary ||
			    reading->event != counter_events_name(&table->events, event))
				continue;
			counter_sum_add(&sums[groups[i]], &reading->facts);
			counter_sum_add(&sums[n_groups], &reading->facts);
		}
	}
	for (size_t group = 0; group < n_groups && sums[n_groups].value; group++)
		scores[group] =
			fmaxl(scores[group], (long double)sums[group].value / sums[n_groups].value);
}

static void choose_rows(CounterTable *table)
{
	const GPtrArray *sources = table->sources->items;
	g_autofree size_t *groups = g_new0(size_t, sources->len + 1);
	g_autofree size_t *rows = g_new0(size_t, sources->len + 1);
	g_autofree long double *scores = g_new0(long double, sources->len + 1);

	for (size_t i = 0; i < sources->len; i++) {
		const struct source_info *source = sources->pdata[i];

		if (source->readings)
			groups[i] = grouping_add_source(&table->grouping, &source->identity);
	}
	for (size_t event = 0; event < table->events.inputs->len; event++)
		score_groups(table, groups, event, scores);
	table->ranked = grouping_rank(&table->grouping, scores);
	table->n_rows = MIN(table->ranked->len, table->limit + 1);
	for (size_t rank = 0; rank < table->ranked->len; rank++)
		rows[g_array_index(table->ranked, size_t, rank)] = MIN(rank, table->limit);
	for (size_t i = 0; i < sources->len; i++)
		if (source_info_n_readings(sources->pdata[i]))
			g_hash_table_insert(table->row_of_source, sources->pdata[i],
					    GSIZE_TO_POINTER(rows[groups[i]]));
}

static size_t series_index(const CounterTable *table, size_t row, size_t event)
{
	return row * table->events.inputs->len + event;
}

static struct counter_sum *points_of(const CounterTable *table, size_t series)
{
	return &table->points[series * (table->buckets.n + 1)];
}

static bool add_facts(void *context, const struct store_facts *facts, GError **error)
{
	CounterTable *table = context;
	const struct source_info *source = source_list_find(table->sources, facts->source->id);
	ptrdiff_t event = counter_events_find(&table->events, facts->event);
	size_t bucket = buckets_index(&table->buckets, facts->bucket_ns);
	struct reporter key, *reporter;
	struct counter_sum *points;
	void *row;

	if (!facts->primary || event < 0 ||
	    !g_hash_table_lookup_extended(table->row_of_source, source, NULL, &row))
		return true;
	key.agent = source->identity.agent;
	key.capture = source->identity.capture;
	key.series = series_index(table, GPOINTER_TO_SIZE(row), event);
	points = points_of(table, key.series);
	counter_sum_add(&points[bucket], &facts->facts);
	counter_sum_add(&points[table->buckets.n], &facts->facts);
	if (!tally_estimate_of(&facts->facts).known)
		return true;
	reporter = tally_intern_row(&table->reporters, tally_intern_add(&table->reporters, &key));
	points[bucket].hosts += bucket_set_add(&reporter->buckets, bucket);
	return true;
}

static GStrv labels_of(const CounterTable *table, size_t row)
{
	return grouping_values(&table->grouping, row < table->limit
							 ? g_array_index(table->ranked, size_t, row)
							 : GROUP_OTHER);
}

static void add_series(GArray *all, const CounterTable *table, size_t row, size_t event)
{
	const struct counter_sum *sums = points_of(table, series_index(table, row, event));
	const struct counter_sum *total = &sums[table->buckets.n];
	struct counter_series series = {
		.event = counter_events_name(&table->events, event),
		.state = counter_sum_state(total),
		.known = total->known,
		.total = total->value,
	};

	if (!total->reported)
		return;
	series.unit = tally_event_unit(series.event);
	series.labels = labels_of(table, row);
	series.points = g_new(struct counter_point, table->buckets.n);
	for (size_t i = 0; i < table->buckets.n; i++)
		series.points[i] = (struct counter_point){
			.value = sums[i].value,
			.rate = counter_sum_rate(&sums[i]) * sums[i].hosts,
			.running = counter_sum_running(&sums[i]),
			.n_hosts = sums[i].hosts,
			.known = sums[i].known,
			.scaled = sums[i].scaled,
		};
	g_array_append_val(all, series);
}

/* Divides mean rates, which stay comparable where some hosts lack one of the two events. */
static double ratio_of(const struct counter_sum *above, const struct counter_sum *below)
{
	return counter_sum_rate(above) / counter_sum_rate(below);
}

static void add_metric(GArray *all, const CounterTable *table, size_t row,
		       const struct tally_ratio *ratio)
{
	const struct counter_sum *above =
		points_of(table, series_index(table, row, ratio->numerator));
	const struct counter_sum *below =
		points_of(table, series_index(table, row, ratio->denominator));
	const struct tally_ratio_input *numerator =
		counter_events_input(&table->events, ratio->numerator);
	size_t n = table->buckets.n;
	struct metric_series metric = {
		.kind = ratio->kind,
		.numerator = numerator->event,
		.denominator = counter_events_name(&table->events, ratio->denominator),
		.group = ratio->one_group ? (int)numerator->group : -1,
		.value = ratio_of(&above[n], &below[n]),
	};

	if (!above[n].known || !below[n].known)
		return;
	metric.labels = labels_of(table, row);
	metric.values = g_new(double, n);
	for (size_t i = 0; i < n; i++)
		metric.values[i] = ratio_of(&above[i], &below[i]);
	g_array_append_val(all, metric);
}

static void series_clear(void *data)
{
	struct counter_series *series = data;

	g_strfreev(series->labels);
	g_free(series->points);
}

static void metric_clear(void *data)
{
	struct metric_series *metric = data;

	g_strfreev(metric->labels);
	g_free(metric->values);
}

static void list_series(Counters *result, const CounterTable *table)
{
	result->buckets = table->buckets;
	result->series = g_array_new(false, false, sizeof(struct counter_series));
	result->metrics = g_array_new(false, false, sizeof(struct metric_series));
	g_array_set_clear_func(result->series, series_clear);
	g_array_set_clear_func(result->metrics, metric_clear);
	for (size_t event = 0; event < table->events.inputs->len; event++)
		for (size_t row = 0; row < table->n_rows; row++)
			add_series(result->series, table, row, event);
	for (size_t i = 0; i < table->events.ratios->len; i++)
		for (size_t row = 0; row < table->n_rows; row++)
			add_metric(result->metrics, table, row,
				   counter_events_ratio(&table->events, i));
}

static bool read_points(CounterTable *table, int64_t step_ns, GError **error)
{
	const Selection *selection = table->sources->selection;
	size_t n_points;

	if (!buckets_plan(&table->buckets, table->sources, step_ns, error))
		return false;
	choose_rows(table);
	n_points = series_index(table, table->n_rows, 0) * (table->buckets.n + 1);
	if (!selection_check(selection, table->sources->bytes + n_points * POINT_BYTES, error))
		return false;
	table->points = g_new0(struct counter_sum, n_points + 1);
	return store_facts(selection->context->store, &table->buckets.query, add_facts, table,
			   error);
}

static bool fill_result(Counters *result, const struct series_options *options, GError **error)
{
	const SourceList *sources = result->answer.sources;
	g_auto(CounterTable)
		table = { sources, counter_events_new(sources), grouping_new(options->by),
			  .limit = options->limit, .row_of_source = g_hash_table_new(NULL, NULL) };

	tally_intern_init(&table.reporters, offsetof(struct reporter, buckets),
			  sizeof(struct reporter));
	if (!read_points(&table, options->step_ns, error) ||
	    !answer_finish(&result->answer, !table.n_rows, error))
		return false;
	list_series(result, &table);
	result->outliers = outliers_find(result->answer.hosts, &table.events, options->by);
	return true;
}

bool counters_query(Counters *result, Selection *selection, const struct series_options *options,
		    GError **error)
{
	result->by = options->by;
	return answer_begin(&result->answer, selection, error) &&
	       fill_result(result, options, error);
}

void counters_clear(Counters *result)
{
	g_clear_pointer(&result->series, g_array_unref);
	g_clear_pointer(&result->metrics, g_array_unref);
	g_clear_pointer(&result->outliers, g_array_unref);
	answer_clear(&result->answer);
}
