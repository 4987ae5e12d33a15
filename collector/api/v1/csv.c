#include "collector/api/v1/csv.h"

#include <math.h>

#include "tally/base/json.h"
#include "tally/base/text.h"

#define TIMELINE_COLUMNS "value,rate,hosts,lost,dropped"

static void append_text(GString *out, const char *bytes)
{
	g_autofree char *text = tally_text_printable(bytes);
	const char *first = text + strspn(text, " ");
	/* A spreadsheet would run these as a formula, quoted or not. */
	bool formula = *first && strchr("=+-@", *first);
	bool quoted = formula || strpbrk(text, ",;\"");

	g_string_append(out, quoted ? ",\"" : ",");
	if (formula)
		g_string_append_c(out, '\'');
	for (const char *at = text; *at; at++) {
		if (*at == '"')
			g_string_append_c(out, '"');
		g_string_append_c(out, *at);
	}
	if (quoted)
		g_string_append_c(out, '"');
}

/* Spelled as in the JSON answer. */
static void append_real(GString *out, double value)
{
	g_autoptr(json_t) number = tally_json_real(value);

	g_string_append_c(out, ',');
	if (!isfinite(value))
		return;
	tally_json_dump(out, number, false);
	g_string_truncate(out, out->len - strlen("\n"));
}

static void append_sum(GString *out, bool known, u128 sum)
{
	g_string_append_printf(out, ",%s", known ? tally_digits(sum).text : "");
}

static GString *start_table(const char *const *by, const char *columns)
{
	GString *out = g_string_new("time,event");

	for (; *by; by++)
		append_text(out, *by);
	g_string_append_printf(out, ",%s\r\n", columns);
	return out;
}

static void start_row(GString *out, const struct buckets *buckets, size_t bucket, const char *name,
		      char *const *labels)
{
	int64_t start_ns = buckets_start_ns(buckets, bucket);

	g_string_append(out, tally_time_text(start_ns - start_ns % NS_PER_S).text);
	append_text(out, name);
	for (; *labels; labels++)
		append_text(out, *labels);
}

static void append_series(GString *out, const Counters *counters,
			  const struct counter_series *series, size_t max_bytes)
{
	for (size_t bucket = 0; bucket < counters->buckets.n && out->len <= max_bytes; bucket++) {
		const struct counter_point *point = &series->points[bucket];
		const char *scaled = point->scaled ? "true" : "false";

		start_row(out, &counters->buckets, bucket, series->event, series->labels);
		if (counters->per)
			append_real(out, point->quotient);
		else
			append_sum(out, point->known, point->value);
		append_real(out, point->rate);
		append_real(out, point->running);
		g_string_append_printf(out, ",%s,%u\r\n", point->known ? scaled : "",
				       point->n_hosts);
	}
}

static void append_metric(GString *out, const Counters *counters,
			  const struct metric_series *metric, size_t max_bytes)
{
	for (size_t bucket = 0; bucket < counters->buckets.n && out->len <= max_bytes; bucket++) {
		start_row(out, &counters->buckets, bucket, metric->kind->name, metric->labels);
		append_real(out, metric->values[bucket]);
		g_string_append(out, ",,,,\r\n");
	}
}

GBytes *csv_of_counters(const Counters *counters, size_t max_bytes)
{
	g_autoptr(GString) out = start_table(counters->by, "value,rate,running,scaled,hosts");

	for (size_t i = 0; i < counters->series->len; i++)
		append_series(out, counters,
			      &g_array_index(counters->series, struct counter_series, i),
			      max_bytes);
	for (size_t i = 0; i < counters->metrics->len; i++)
		append_metric(out, counters,
			      &g_array_index(counters->metrics, struct metric_series, i),
			      max_bytes);
	return out->len > max_bytes ? NULL : g_string_free_to_bytes(g_steal_pointer(&out));
}

static void append_timeline_row(GString *out, const Timeline *timeline,
				const struct timeline_series *series, size_t bucket)
{
	const struct timeline_point *point = &series->points[bucket];
	bool known = bucket_set_has(&series->reported, bucket);

	start_row(out, &timeline->buckets, bucket, timeline->answer.event, series->labels);
	append_sum(out, known, point->value);
	append_real(out, point->rate);
	append_sum(out, true, timeline->n_hosts[bucket]);
	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		append_sum(out, timeline_knows_losses(timeline, bucket),
			   timeline->losses[loss][bucket]);
	if (timeline->options.function) {
		append_sum(out, known, point->function.self);
		append_sum(out, known, point->function.total);
		append_real(out, point->function_rate);
	}
	g_string_append(out, "\r\n");
}

GBytes *csv_of_timeline(const Timeline *timeline, size_t max_bytes)
{
	g_autoptr(GString) out = start_table(timeline->options.series.by,
					     timeline->options.function ? TIMELINE_COLUMNS
						     ",function_self,function_total,function_rate"
									: TIMELINE_COLUMNS);

	for (size_t i = 0; i < timeline->series->len; i++)
		for (size_t bucket = 0; bucket < timeline->buckets.n && out->len <= max_bytes;
		     bucket++)
			append_timeline_row(
				out, timeline,
				&g_array_index(timeline->series, struct timeline_series, i),
				bucket);
	return out->len > max_bytes ? NULL : g_string_free_to_bytes(g_steal_pointer(&out));
}
