#include "agent/cli/summary.h"

#include <math.h>
#include <stdio.h>

#include "tally/audit/audit.h"
#include "tally/base/text.h"

#define VALUE_WIDTH 18
#define LEAST_NAME_WIDTH 20

/* A figure over the runs that know it. */
struct figure {
	long double mean;
	double spread; /* the standard deviation, as a share of the mean; NaN for one run */
	bool known;
};

/* One event, as an array of its object in each run. */
struct row {
	const json_t *runs, *values;
	size_t position;
	const char *event;
	double elapsed_ns;
};

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* The number at `key` in each of `objects`, or at `inner` within that. */
static struct figure figure_of(const json_t *objects, const char *key, const char *inner)
{
	long double n = 0, mean = 0, squares = 0;

	for (size_t i = 0; i < json_array_size(objects); i++) {
		const json_t *value = json_object_get(json_array_get(objects, i), key);

		value = inner ? json_object_get(value, inner) : value;
		if (!value || json_is_null(value))
			continue;

		long double number = json_is_real(value) ? json_real_value(value)
							 : (long double)tally_json_sum_value(value);
		long double step = number - mean;

		mean += step / ++n;
		squares += step * (number - mean);
	}
	return (struct figure){ mean, n > 1 && mean ? sqrtl(squares / (n - 1)) / fabsl(mean) : NAN,
				n > 0 };
}

static struct tally_digits whole(struct figure figure)
{
	return tally_digits_grouped(roundl(figure.mean));
}

static void append_spread(GString *out, struct figure figure)
{
	if (!isnan(figure.spread))
		g_string_append_printf(out, " (+- %.2f%%)", 100 * figure.spread);
}

/* The event's first derived metric, which is its most telling. */
static bool append_metric(GString *out, const struct row *row)
{
	g_autoptr(json_t) found = json_array();

	for (size_t run = 0; run < json_array_size(row->runs); run++) {
		const json_t *metrics = json_object_get(json_array_get(row->runs, run), "metrics");

		for (size_t i = 0; i < json_array_size(metrics); i++) {
			json_t *metric = json_array_get(metrics, i);

			if (json_integer_value(json_object_get(metric, "position")) ==
			    (json_int_t)row->position) {
				json_array_append(found, metric);
				break;
			}
		}
	}

	const json_t *first = json_array_get(found, 0);
	bool is_share = json_is_true(json_object_get(first, "is_share"));

	if (!first)
		return false;
	g_string_append_printf(
		out, " # %.2Lf%s %s%s", figure_of(found, "value", NULL).mean * (is_share ? 100 : 1),
		is_share ? "%" : "", text_at(first, "description"),
		json_is_null(json_object_get(first, "group")) ? ", across groups" : "");
	return true;
}

static void append_rate(GString *out, const struct row *row, struct figure scaled)
{
	double per_s = scaled.mean * NS_PER_S / row->elapsed_ns;
	const char *prefix = "\0KMGTPE";

	if (tally_event_is_clock(row->event)) {
		g_string_append_printf(out, " # %.2f CPUs", per_s / NS_PER_S);
		return;
	}
	for (; per_s >= 1000 && prefix[1]; prefix++)
		per_s /= 1000;
	g_string_append_printf(out, " # %.2f %.1s/s", per_s, prefix);
}

static void append_scaling(GString *out, const struct row *row)
{
	long double enabled_ns = figure_of(row->values, "enabled_ns", NULL).mean;
	long double running_ns = figure_of(row->values, "running_ns", NULL).mean;
	struct figure spread = figure_of(row->values, "spread", NULL);

	if (running_ns >= enabled_ns)
		return;
	g_string_append_printf(out, " [scaled: ran %.1Lf%%", 100 * running_ns / enabled_ns);
	if (spread.known)
		g_string_append_printf(out, ", rate varied by %.1Lf%%", 100 * spread.mean);
	g_string_append_c(out, ']');
}

/* Such as "94,652", "81.02 ms", "3.25 Joules" or "<not supported>". */
static char *value_text(const struct row *row, struct figure value)
{
	const json_t *first = json_array_get(row->values, 0);
	const char *state = text_at(first, "state");
	g_autofree char *unit = tally_text_printable(text_at(first, "unit") ?: "");

	if (!value.known)
		return g_strdelimit(
			g_strconcat("<", strcmp(state, "counted") ? state : "unknown", ">", NULL),
			"_", ' ');
	if (*unit)
		return g_strdup_printf("%.2Lf %s", value.mean, unit);
	return g_strdup(tally_amount_text(row->event, roundl(value.mean)).text);
}

static void append_count(GString *out, const struct row *row, int name_width)
{
	const json_t *first = json_array_get(row->values, 0);
	struct figure scaled = figure_of(
		row->values, json_object_get(first, "amount") ? "amount" : "scaled", NULL);
	g_autofree char *name = tally_text_printable(row->event);
	g_autofree char *value = value_text(row, scaled);

	g_string_append_printf(out, "%*s  %-*s", VALUE_WIDTH, value, name_width, name);
	if (scaled.known) {
		if (!append_metric(out, row) && row->elapsed_ns > 0)
			append_rate(out, row, scaled);
		append_spread(out, scaled);
		append_scaling(out, row);
	} else if (text_at(first, "problem")) {
		g_string_append(out, " # ");
		tally_text_append_printable(out, text_at(first, "problem"));
	}
	while (out->str[out->len - 1] == ' ')
		g_string_truncate(out, out->len - 1);
	g_string_append_c(out, '\n');
}

static void append_label(GString *out, const char *label)
{
	g_string_append_printf(out, "%*s    %-9s", VALUE_WIDTH, "", label);
}

static void append_samples(GString *out, const struct row *row)
{
	struct figure kept = figure_of(row->values, "samples", "kept");
	struct figure lost = figure_of(row->values, "samples", "lost");
	struct figure dropped = figure_of(row->values, "samples", "dropped");
	struct figure least = figure_of(row->values, "period", "min");
	struct figure most = figure_of(row->values, "period", "max");

	append_label(out, "samples");
	g_string_append_printf(out, "%s kept", whole(kept).text);
	append_spread(out, kept);
	if (lost.known)
		g_string_append_printf(out, ", %s lost", whole(lost).text);
	if (dropped.mean)
		g_string_append_printf(out, ", %s dropped", whole(dropped).text);
	if (least.known)
		g_string_append_printf(out, ", period %s",
				       tally_amount_text(row->event, least.mean).text);
	if (most.mean > least.mean)
		g_string_append_printf(out, " to %s",
				       tally_amount_text(row->event, most.mean).text);
	g_string_append_c(out, '\n');
}

static void append_ledger(GString *out, const struct row *row)
{
	const char *term, *separator = "";
	bool unknown = false;
	json_t *value;

	append_label(out, "ledger");
	json_object_foreach (json_object_get(json_array_get(row->values, 0), "ledger"), term,
			     value) {
		struct figure figure = figure_of(row->values, "ledger", term);

		unknown |= !figure.known;
		if (*separator && !roundl(figure.mean))
			continue;
		g_string_append_printf(
			out, "%s%s %s", figure.mean < 0 ? " - " : separator,
			tally_amount_text(row->event, roundl(fabsl(figure.mean))).text, term);
		separator = " + ";
	}
	g_string_append(out, unknown ? " + an unknown rest\n" : "\n");
}

static void append_stacks(GString *out, const struct row *row)
{
	const json_t *stacks = json_object_get(json_array_get(row->values, 0), "stacks");
	const json_t *endings = json_object_get(stacks, "endings");

	if (json_object_size(endings) == (json_object_get(endings, "not_wanted") ? 1 : 0))
		return;
	append_label(out, "stacks");
	g_string_append_printf(out, "%s complete, %s truncated, %s missing\n",
			       whole(figure_of(row->values, "stacks", "complete")).text,
			       whole(figure_of(row->values, "stacks", "truncated")).text,
			       whole(figure_of(row->values, "stacks", "missing")).text);
}

static void append_events(GString *out, const json_t *runs, const char *margin, double elapsed_ns)
{
	const json_t *events = json_object_get(json_array_get(runs, 0), "events");
	size_t name_width = LEAST_NAME_WIDTH;

	for (size_t i = 0; i < json_array_size(events); i++)
		name_width = MAX(name_width, strlen(text_at(json_array_get(events, i), "event")));
	for (size_t i = 0; i < json_array_size(events); i++) {
		g_autoptr(json_t) values = json_array();
		struct row row = { runs, values, i, text_at(json_array_get(events, i), "event"),
				   elapsed_ns };

		for (size_t run = 0; run < json_array_size(runs); run++)
			json_array_append(
				values,
				json_array_get(json_object_get(json_array_get(runs, run), "events"),
					       i));
		g_string_append(out, margin);
		append_count(out, &row, name_width);
		if (!figure_of(values, "samples", "kept").known)
			continue;
		append_samples(out, &row);
		append_ledger(out, &row);
		append_stacks(out, &row);
	}
}

void summary_print(const char *subject, const json_t *result, bool with_findings)
{
	const json_t *runs = json_object_get(result, "runs");
	struct figure elapsed = figure_of(runs, "elapsed_ns", NULL);
	g_autoptr(GString) out = g_string_new("\nTally of ");

	tally_text_append_printable(out, subject);
	if (json_array_size(runs) > 1)
		g_string_append_printf(out, ", the mean of %zu runs", json_array_size(runs));
	g_string_append(out, ":\n\n");
	append_events(out, runs, "", elapsed.mean);
	if (elapsed.known) {
		g_string_append_printf(out, "\n%*.3Lf s  elapsed", VALUE_WIDTH - 2,
				       elapsed.mean / NS_PER_S);
		append_spread(out, elapsed);
		g_string_append_c(out, '\n');
	}
	g_string_append_c(out, '\n');
	if (with_findings)
		tally_audit_describe(out, result);
	fputs(out->str, stderr);
}

void summary_print_interval(const json_t *audit, int64_t at_ns, int64_t length_ns)
{
	g_autoptr(json_t) runs = json_pack("[O]", audit);
	g_autofree char *margin = g_strdup_printf("%10.3f s", (double)at_ns / NS_PER_S);
	g_autoptr(GString) out = g_string_new(NULL);

	append_events(out, runs, margin, length_ns);
	fputs(out->str, stderr);
}

bool summary_is_sound(const json_t *result)
{
	return g_strcmp0(text_at(result, "verdict"), "sound") == 0;
}
