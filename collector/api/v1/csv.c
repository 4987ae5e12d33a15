#include "collector/api/v1/csv.h"

#include <math.h>

#include "tally/base/json.h"
#include "tally/base/text.h"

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

static void start_row(GString *out, const Counters *counters, size_t bucket, const char *name,
		      char *const *labels)
{
	int64_t start_ns = buckets_start_ns(&counters->buckets, bucket);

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

		start_row(out, counters, bucket, series->event, series->labels);
		g_string_append_printf(out, ",%s",
				       point->known ? tally_digits(point->value).text : "");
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
		start_row(out, counters, bucket, metric->kind->name, metric->labels);
		append_real(out, metric->values[bucket]);
		g_string_append(out, ",,,,\r\n");
	}
}

GBytes *csv_of_counters(const Counters *counters, size_t max_bytes)
{
	g_autoptr(GString) out = g_string_new("time,event");

	for (const char *const *label = counters->by; *label; label++)
		append_text(out, *label);
	g_string_append(out, ",value,rate,running,scaled,hosts\r\n");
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
