/*
 * The totals over the range choose the groups to show before any series is read, so memory grows
 * with the answer and not with the fleet.
 */
#include "collector/query/counters.h"

#include <math.h>

#include "collector/query/counter_gaps.h"
#include "collector/query/counter_metrics.h"
#include "collector/query/counter_peaks.h"
#include "collector/query/levels.h"
#include "collector/query/rates.h"

/* About what one point of one series takes, with its JSON. */
#define POINT_BYTES 352

/* The buckets in which one capture of one machine has added to one series. */
struct reporter {
	const char *machine, *capture; /* interned by the source list */
	size_t series;
	struct bucket_set buckets;
};

typedef struct CounterTable {
	struct counter_reader reader;
	CounterEvents events;
	Grouping grouping;
	struct buckets buckets;
	Snapshots snapshots;

	GArray *group_totals;	    /* u128, by group and then event */
	GHashTable *sums_of_source; /* a struct counter_sum for each event, for the outliers */
	enum counter_rank rank;
	ptrdiff_t per; /* the event that divides the others; -1 for none */
	GArray *ranked;
	size_t limit, n_rows; /* a last row past the limit holds all other groups */

	struct counter_sum
		*points; /* by row, then event, then bucket, with the total after those */
	CounterMetrics *metrics;
	Rates *rates;
	struct rate *point_rates; /* by row, then event, then bucket */
	struct tally_intern reporters;
} CounterTable;

static void table_init(CounterTable *table, const SourceList *sources,
		       const struct counter_options *options)
{
	*table = (CounterTable){
		.reader = { sources, &table->events, &table->grouping },
		.grouping = grouping_new(options->series.by),
		.snapshots = snapshots_new(),
		.group_totals = g_array_new(false, true, sizeof(u128)),
		.sums_of_source = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.rank = options->rank,
		.limit = options->series.limit,
	};
	tally_intern_init(&table->reporters, offsetof(struct reporter, buckets),
			  sizeof(struct reporter));
}

static void table_clear(CounterTable *table)
{
	g_clear_pointer(&table->metrics, counter_metrics_free);
	counter_events_clear(&table->events);
	grouping_clear(&table->grouping);
	snapshots_clear(&table->snapshots);
	g_array_unref(table->group_totals);
	g_hash_table_unref(table->sums_of_source);
	g_clear_pointer(&table->ranked, g_array_unref);
	g_free(table->points);
	g_clear_pointer(&table->rates, rates_free);
	g_free(table->point_rates);
	tally_intern_clear(&table->reporters);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CounterTable, table_clear)

static bool is_level(const CounterTable *table, size_t event)
{
	return measure_is_level(counter_events_at(&table->events, event)->measure);
}

/* What the row adds to the average of a level over a bucket, or over WHOLE_RANGE. */
static u128 level_of(const CounterTable *table, const struct counter_row *row, int64_t bucket_ns)
{
	return snapshots_divide(&table->snapshots, row->source->identity.id,
				counter_events_name(&table->events, row->event), bucket_ns,
				tally_estimate_of(&row->facts).scaled);
}

static void add_to_totals(void *context, const struct counter_row *row)
{
	CounterTable *table = context;
	size_t n_events = table->events.inputs->len;
	struct counter_sum *sums = g_hash_table_lookup(table->sums_of_source, row->source);

	if (!sums) {
		sums = g_new0(struct counter_sum, n_events);
		g_hash_table_insert(table->sums_of_source, (void *)row->source, sums);
	}
	if (sums[row->event].known)
		sums[row->event].value += tally_estimate_of(&row->facts)
						  .scaled; /* a further group, over the same time */
	else
		counter_sum_add(&sums[row->event], &row->facts);
	g_array_set_size(table->group_totals, table->grouping.groups->len * n_events);
	g_array_index(table->group_totals, u128, row->group * n_events + row->event) +=
		is_level(table, row->event) ? level_of(table, row, WHOLE_RANGE)
					    : tally_estimate_of(&row->facts).scaled;
}

/* Each group's greatest share of any one event. */
static long double *score_totals(CounterTable *table)
{
	size_t n_groups = table->grouping.groups->len, n_events = table->events.inputs->len;
	const u128 *totals =
		(const u128 *)g_array_set_size(table->group_totals, n_groups * n_events)->data;
	long double *scores = g_new0(long double, n_groups + 1);

	for (size_t event = 0; event < n_events; event++) {
		u128 all = 0;

		for (size_t group = 0; group < n_groups; group++)
			all += totals[group * n_events + event];
		for (size_t group = 0; all && group < n_groups; group++)
			scores[group] = fmaxl(scores[group],
					      (long double)totals[group * n_events + event] / all);
	}
	return scores;
}

/* Ranks the groups, and returns the row of each. */
static size_t *choose_rows(CounterTable *table, GError **error)
{
	bool by_peak = table->rank == RANK_PEAK && table->grouping.groups->len > table->limit;
	g_autofree long double *scores =
		by_peak ? counter_peaks_score(&table->reader, &table->buckets, error)
			: score_totals(table);

	if (!scores)
		return NULL;

	size_t n_groups = table->grouping.groups->len;
	size_t *rows = g_new0(size_t, n_groups + 1);

	table->ranked = grouping_rank(&table->grouping, scores);
	table->n_rows = MIN(n_groups, table->limit + 1);
	for (size_t rank = 0; rank < n_groups; rank++)
		rows[g_array_index(table->ranked, size_t, rank)] = MIN(rank, table->limit);
	return rows;
}

static size_t series_index(const CounterTable *table, size_t row, size_t event)
{
	return row * table->events.inputs->len + event;
}

static struct counter_sum *points_of(const CounterTable *table, size_t series)
{
	return &table->points[series * (table->buckets.n + 1)];
}

static bool is_counted(const struct tally_facts *facts)
{
	return tally_estimate_of(facts).known;
}

static void add_to_rates(CounterTable *table, const struct counter_row *row, size_t series)
{
	struct rate *rates = &table->point_rates[series * table->buckets.n];
	double value = tally_estimate_of(&row->facts).scaled;
	size_t n_parts;
	const struct rate_part *parts =
		rates_split(table->rates, row->source,
			    counter_events_name(&table->events, row->event), &row->facts, &n_parts);

	for (size_t i = 0; i < n_parts; i++)
		rate_add(&rates[parts[i].bucket], &parts[i], value);
}

static void add_to_points(void *context, const struct counter_row *row)
{
	CounterTable *table = context;
	size_t bucket = buckets_index(&table->buckets, row->bucket_ns);
	struct reporter key = { row->source->machine, row->source->identity.capture,
				series_index(table, row->group, row->event) };
	struct counter_sum *points = points_of(table, key.series),
			   *total = &points[table->buckets.n];
	struct reporter *reporter;
	uint32_t index;

	counter_sum_add(&points[bucket], &row->facts);
	counter_sum_add(total, &row->facts);
	counter_metrics_add(table->metrics, row, bucket);
	if (!is_counted(&row->facts))
		return;
	if (is_level(table, row->event)) {
		points[bucket].level += level_of(table, row, row->bucket_ns);
		total->level += level_of(table, row, WHOLE_RANGE);
	} else {
		add_to_rates(table, row, key.series);
	}
	index = tally_intern_add(&table->reporters, &key);
	reporter = tally_intern_row(&table->reporters, index);
	points[bucket].hosts += bucket_set_add(&reporter->buckets, bucket);
}

static GStrv labels_of(const CounterTable *table, size_t row)
{
	return grouping_values(&table->grouping, row < table->limit
							 ? g_array_index(table->ranked, size_t, row)
							 : GROUP_OTHER);
}

/* Divides mean rates, which stay comparable where some hosts lack one of the two events. */
static double ratio_of(const struct counter_sum *above, const struct counter_sum *below)
{
	return counter_sum_rate(above) / counter_sum_rate(below);
}

/*
 * What the event counted for each one of `per` in a bucket, or in all of them if that is the last.
 */
static double quotient_of(const CounterTable *table, size_t row, size_t event, size_t bucket)
{
	bool is_split = counter_rows_are_split(&table->reader, event);

	/* One label set's count divided by a whole host's would mean nothing. */
	if (table->per < 0 || is_level(table, event) ||
	    is_split != counter_rows_are_split(&table->reader, table->per))
		return NAN;

	const struct counter_sum *above =
		&points_of(table, series_index(table, row, event))[bucket];
	const struct counter_sum *below =
		&points_of(table, series_index(table, row, table->per))[bucket];

	if (!below->value)
		return NAN;
	/* Sums over different hosts or times do not compare, but their mean rates do. */
	if (!is_split && above->covered_ns != below->covered_ns)
		return ratio_of(above, below);
	return counter_sum_value(above) / counter_sum_value(below);
}

static void add_series(GArray *all, const CounterTable *table, size_t row, size_t event)
{
	const struct counter_sum *sums = points_of(table, series_index(table, row, event));
	const struct counter_sum *total = &sums[table->buckets.n];
	const struct rate *rates =
		&table->point_rates[series_index(table, row, event) * table->buckets.n];
	bool level = is_level(table, event);
	struct counter_series series = {
		.event = counter_events_name(&table->events, event),
		.measure = counter_events_at(&table->events, event)->measure,
		.by_label_set = counter_events_at(&table->events, event)->has_label_sets,
		.state = counter_sum_state(total),
		.known = total->known,
		.total = level ? level_round(total->level) : total->value,
		.quotient = quotient_of(table, row, event, table->buckets.n),
	};

	if (!total->reported)
		return;
	series.labels = labels_of(table, row);
	series.points = g_new(struct counter_point, table->buckets.n);
	for (size_t i = 0; i < table->buckets.n; i++)
		series.points[i] = (struct counter_point){
			.value = level ? level_round(sums[i].level) : sums[i].value,
			.rate = rates[i].amount / rate_seconds(&rates[i]),
			.running = counter_sum_running(&sums[i]),
			.quotient = quotient_of(table, row, event, i),
			.n_hosts = sums[i].hosts,
			.known = sums[i].known,
			.scaled = sums[i].scaled,
		};
	g_array_append_val(all, series);
}

static void add_metric(GArray *all, const CounterTable *table, size_t row, size_t index)
{
	const struct tally_ratio *ratio = counter_events_ratio(&table->events, index);
	const struct tally_ratio_input *numerator =
		counter_events_input(&table->events, ratio->numerator);
	ptrdiff_t below = tally_ratio_denominator(ratio);
	size_t n = table->buckets.n;
	struct metric_series metric = {
		.kind = ratio->kind,
		.numerator = numerator->event,
		.denominator = below < 0 ? NULL : counter_events_name(&table->events, below),
		.group = ratio->one_group ? (int)numerator->group : -1,
		.value = counter_metrics_value(table->metrics, index, row, n),
	};

	if (!counter_metrics_has(table->metrics, index, row))
		return;
	metric.labels = labels_of(table, row);
	metric.values = g_new(double, n);
	for (size_t i = 0; i < n; i++)
		metric.values[i] = counter_metrics_value(table->metrics, index, row, i);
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
			add_metric(result->metrics, table, row, i);
}

/* Refuses to group by a sample label if no counter could be split by it. */
static bool check_grouping(const CounterTable *table, GError **error)
{
	const GPtrArray *sources = table->reader.sources->items;
	unsigned refused = 0;

	for (size_t i = 0; i < sources->len; i++) {
		const struct source_info *source = sources->pdata[i];

		if (source->selected)
			refused |= grouping_mask(&table->grouping, source->identity.sample_labels);
	}
	for (size_t event = 0; event < table->events.inputs->len; event++)
		if (counter_events_at(&table->events, event)->has_label_sets)
			refused = 0;
	if (!table->events.inputs->len)
		refused = 0;
	refused |= grouping_mask(&table->grouping, (const char *[]){ TALLY_CPU_LABEL, NULL });
	if (!refused)
		return true;

	const char *label = table->grouping.by[g_bit_nth_lsf(refused, -1)];

	return tally_fail(error, TALLY_ERROR_INVALID,
			  "these counters are read for a whole capture, and have no '%s'\n"
			  "  GET /v1/timeline?by=%s splits the samples instead",
			  label, label);
}

/* A ratio of one label set's count to a whole host's would mean nothing. */
static void drop_mismatched_ratios(CounterTable *table)
{
	for (size_t i = table->events.ratios->len; i-- > 0;) {
		const struct tally_ratio *ratio = counter_events_ratio(&table->events, i);
		size_t n_split = 0;

		for (size_t term = 0; term < ratio->n_terms; term++)
			n_split += counter_rows_are_split(&table->reader, ratio->terms[term].input);
		if (n_split && n_split < ratio->n_terms)
			g_array_remove_index(table->events.ratios, i);
	}
}

static bool read_points(CounterTable *table, GError **error)
{
	const Selection *selection = table->reader.sources->selection;
	g_autofree size_t *rows = NULL;
	struct counter_reader by_row = table->reader;
	bool has_levels = false;
	size_t n_points;

	for (size_t event = 0; event < table->events.inputs->len; event++)
		has_levels |= is_level(table, event);
	if ((has_levels && !snapshots_read(&table->snapshots, selection->context->store,
					   &table->buckets.query, error)) ||
	    !counter_rows_read(&table->reader, &selection->query, add_to_totals, table, error))
		return false;
	by_row.slots = rows = choose_rows(table, error);
	if (!rows)
		return false;
	by_row.n_slots = table->ranked->len;
	n_points = series_index(table, table->n_rows, 0) * (table->buckets.n + 1);
	if (!selection_check(
		    selection,
		    table->reader.sources->bytes + n_points * POINT_BYTES +
			    counter_metrics_bytes(&table->events, table->n_rows, table->buckets.n),
		    error))
		return false;
	table->points = g_new0(struct counter_sum, n_points + 1);
	table->metrics = counter_metrics_new(table->reader.sources, &table->events, table->n_rows,
					     table->buckets.n);
	table->point_rates = g_new0(struct rate, n_points + 1);
	table->rates = rates_read(table->reader.sources, &table->buckets, is_counted, error);
	return table->rates &&
	       counter_rows_read(&by_row, &table->buckets.query, add_to_points, table, error);
}

static bool choose_per(CounterTable *table, const char *per, GError **error)
{
	table->per = per ? counter_events_find(&table->events, per) : -1;
	if (g_strcmp0(per, EVERY_EVENT) == 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "per takes one event\n  GET /v1/labels lists them");
	return table->per < 0 || !is_level(table, table->per) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "per: %s is a level, and counts no work to divide by\n"
			  "  use an event that is counted, such as context-switches",
			  per);
}

static bool fill_result(Counters *result, const struct counter_options *options, GError **error)
{
	const SourceList *sources = result->answer.sources;
	g_auto(CounterTable) table = { 0 };

	table_init(&table, sources, options);
	if (!counter_events_init(&table.events, sources, error) || !check_grouping(&table, error) ||
	    !choose_per(&table, options->per, error) ||
	    !buckets_plan(&table.buckets, sources, options->series.step_ns, error))
		return false;
	drop_mismatched_ratios(&table);
	answer_check_labels(&result->answer, "by", result->by);
	counter_gaps_note(result->answer.auditing, &table.reader);
	if (!read_points(&table, error) || !answer_finish(&result->answer, !table.n_rows, error))
		return false;
	list_series(result, &table);
	result->outliers = outliers_find(result->answer.hosts, &table.events, table.sums_of_source,
					 result->by);
	return true;
}

bool counters_query(Counters *result, Selection *selection, const struct counter_options *options,
		    GError **error)
{
	result->by = options->series.by;
	result->per = options->per;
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
