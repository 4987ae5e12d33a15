#include "collector/api/v1/write_series.h"

#include "collector/api/v1/write_answer.h"

static void set_buckets(json_t *object, const struct buckets *buckets)
{
	json_t *times = json_array();

	for (size_t i = 0; i < buckets->n; i++)
		json_array_append_new(times, json_integer(buckets_start_ns(buckets, i) / NS_PER_S));
	json_object_set_new(object, "step_ns", json_integer(buckets_width_ns(buckets)));
	json_object_set_new(object, "times", times);
}

static json_t *labels_json(const char *const *names, char *const *values)
{
	json_t *labels = json_object();

	for (size_t i = 0; names[i]; i++)
		json_object_set_new(labels, names[i], tally_json_text(values[i]));
	return labels;
}

static json_t *sum_if_known(bool known, u128 sum)
{
	return known ? tally_json_sum(sum) : json_null();
}

static json_t *timeline_series_json(const Timeline *timeline, const struct timeline_series *series)
{
	g_autoptr(json_t) values = json_array(), totals = json_array(), selfs = json_array();
	g_autoptr(json_t) rates = json_array(), function_rates = json_array();
	json_t *row = json_object();

	for (size_t bucket = 0; bucket < timeline->buckets.n; bucket++) {
		const struct timeline_point *point = &series->points[bucket];
		bool known = bucket_set_has(&series->reported, bucket);

		json_array_append_new(values, sum_if_known(known, point->value));
		json_array_append_new(rates, tally_json_real(point->rate));
		if (!timeline->options.function)
			continue;
		json_array_append_new(function_rates, tally_json_real(point->function_rate));
		json_array_append_new(totals, sum_if_known(known, point->function.total));
		json_array_append_new(selfs, sum_if_known(known, point->function.self));
	}
	json_object_set_new(row, "labels",
			    labels_json(timeline->options.series.by, series->labels));
	json_object_set_new(row, "total", tally_json_sum(series->total.value));
	json_object_set(row, "values", values);
	json_object_set(row, "rates", rates);
	if (timeline->options.function) {
		json_object_set_new(row, "function_total",
				    tally_json_sum(series->total.function.total));
		json_object_set(row, "function_totals", totals);
		json_object_set(row, "function_rates", function_rates);
		json_object_set_new(row, "function_self",
				    tally_json_sum(series->total.function.self));
		json_object_set(row, "function_selfs", selfs);
	}
	return row;
}

static json_t *losses_json(const Timeline *timeline, enum tally_loss loss)
{
	json_t *values = json_array();

	for (size_t bucket = 0; bucket < timeline->buckets.n; bucket++)
		json_array_append_new(values, sum_if_known(timeline_knows_losses(timeline, bucket),
							   timeline->losses[loss][bucket]));
	return values;
}

json_t *timeline_json(const Timeline *timeline)
{
	json_t *object = answer_json(&timeline->answer);
	json_t *hosts = json_array(), *covered = json_array(), *series = json_array();

	for (size_t bucket = 0; bucket < timeline->buckets.n; bucket++) {
		json_array_append_new(hosts, tally_json_sum(timeline->n_hosts[bucket]));
		json_array_append_new(covered, tally_json_sum(timeline->covered_ns[bucket]));
	}
	for (size_t i = 0; i < timeline->series->len; i++)
		json_array_append_new(
			series,
			timeline_series_json(timeline, &g_array_index(timeline->series,
								      struct timeline_series, i)));
	if (timeline->options.value == VALUE_SAMPLES)
		json_object_set_new(object, "unit", json_string("samples"));
	json_object_set_new(object, "value",
			    json_string(tally_value_text(timeline->options.value)));
	json_object_set_new(object, "function", tally_json_text(timeline->options.function));
	tally_lens_set_json(object, timeline->options.lens);
	json_object_set_new(object, "total", tally_json_sum(timeline->total));
	json_object_set_new(object, "whole", tally_json_sum(timeline->whole));
	json_object_set_new(object, "share_of_whole",
			    tally_json_share(timeline->total, timeline->whole));
	set_buckets(object, &timeline->buckets);
	json_object_set_new(object, "hosts", hosts);
	json_object_set_new(object, "covered_ns", covered);
	json_object_set_new(object, "lost", losses_json(timeline, LOSS_LOST));
	json_object_set_new(object, "dropped", losses_json(timeline, LOSS_DROPPED));
	json_object_set_new(object, "series", series);
	return object;
}

static json_t *counter_series_json(const Counters *counters, const struct counter_series *series)
{
	json_t *values = json_array(), *rates = json_array(), *running = json_array();
	json_t *scaled = json_array(), *hosts = json_array(), *row = json_object();

	for (size_t bucket = 0; bucket < counters->buckets.n; bucket++) {
		const struct counter_point *point = &series->points[bucket];

		json_array_append_new(values, counters->per
						      ? tally_json_real(point->quotient)
						      : sum_if_known(point->known, point->value));
		json_array_append_new(rates, tally_json_real(point->rate));
		json_array_append_new(running, tally_json_real(point->running));
		json_array_append_new(scaled,
				      point->known ? json_boolean(point->scaled) : json_null());
		json_array_append_new(hosts, json_integer(point->n_hosts));
	}
	json_object_set_new(row, "event", tally_json_text(series->event));
	measure_set_json(row, series->measure);
	json_object_set_new(row, "by_label_set", json_boolean(series->by_label_set));
	json_object_set_new(row, "labels", labels_json(counters->by, series->labels));
	json_object_set_new(row, "state", json_string(tally_counter_state_name(series->state)));
	json_object_set_new(row, "total",
			    counters->per ? tally_json_real(series->quotient)
					  : sum_if_known(series->known, series->total));
	json_object_set_new(row, "values", values);
	json_object_set_new(row, "rates", rates);
	json_object_set_new(row, "running", running);
	json_object_set_new(row, "scaled", scaled);
	json_object_set_new(row, "hosts", hosts);
	return row;
}

static json_t *metric_json(const Counters *counters, const struct metric_series *metric)
{
	json_t *values = json_array(), *row = json_object();

	for (size_t bucket = 0; bucket < counters->buckets.n; bucket++)
		json_array_append_new(values, tally_json_real(metric->values[bucket]));
	json_object_set_new(row, "name", json_string(metric->kind->name));
	json_object_set_new(row, "description", json_string(metric->kind->description));
	json_object_set_new(row, "is_share", json_boolean(metric->kind->is_share));
	json_object_set_new(row, "numerator", tally_json_text(metric->numerator));
	json_object_set_new(row, "denominator", tally_json_text(metric->denominator));
	json_object_set_new(row, "group", sum_if_known(metric->group >= 0, metric->group));
	json_object_set_new(row, "labels", labels_json(counters->by, metric->labels));
	json_object_set_new(row, "value", tally_json_real(metric->value));
	json_object_set_new(row, "values", values);
	return row;
}

static json_t *outlier_json(const struct outlier *outlier)
{
	const struct store_source *source = &outlier->host->latest->identity;

	return json_pack("{so so so sf sf sf si}", "host", tally_json_text(source->host), "agent",
			 tally_json_text(source->agent), "of", tally_json_text(outlier->of),
			 "value", outlier->value, "median", outlier->median, "score",
			 outlier->score, "peers", (int)outlier->n_peers);
}

json_t *counters_json(const Counters *counters)
{
	const struct counter_series *all_series = (const void *)counters->series->data;
	const struct metric_series *all_metrics = (const void *)counters->metrics->data;
	const struct outlier *all_outliers = (const void *)counters->outliers->data;
	json_t *series = json_array(), *metrics = json_array(), *outliers = json_array();
	json_t *object = answer_json(&counters->answer);

	for (size_t i = 0; i < counters->series->len; i++)
		json_array_append_new(series, counter_series_json(counters, &all_series[i]));
	for (size_t i = 0; i < counters->metrics->len; i++)
		json_array_append_new(metrics, metric_json(counters, &all_metrics[i]));
	for (size_t i = 0; i < counters->outliers->len; i++)
		json_array_append_new(outliers, outlier_json(&all_outliers[i]));
	json_object_set_new(object, "per", tally_json_text(counters->per));
	set_buckets(object, &counters->buckets);
	json_object_set_new(object, "series", series);
	json_object_set_new(object, "metrics", metrics);
	json_object_set_new(object, "outliers", outliers);
	return object;
}
