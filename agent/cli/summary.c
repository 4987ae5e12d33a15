#include "agent/cli/summary.h"

#include <math.h>
#include <stdio.h>

#include "agent/cli/figures.h"
#include "agent/cli/summary_csv.h"
#include "agent/perf/event.h"
#include "tally/base/text.h"

#define VALUE_WIDTH 18
#define MIN_NAME_WIDTH 20

static struct tally_digits whole(struct figure figure)
{
	return tally_digits_grouped(roundl(figure.mean));
}

static void append_spread(GString *out, struct figure figure)
{
	if (!isnan(figure.spread))
		g_string_append_printf(out, " (+- %.2f%%)", 100 * figure.spread);
}

static bool append_metric(GString *out, const struct row *row)
{
	double value;
	const struct tally_ratio *first = figure_of_metric(row, &value);

	if (!first)
		return false;
	g_string_append_printf(out, " # %.2f%s %s%s", value, first->kind->is_share ? "%" : "",
			       first->kind->description, first->one_group ? "" : ", across groups");
	return true;
}

static void append_rate(GString *out, const struct row *row, struct figure scaled)
{
	double per_s = scaled.mean * NS_PER_S / row->elapsed_ns;
	const char *prefix = "\0KMGTPE";

	if (g_str_equal(row->first->weight_unit, TALLY_UNIT_NS)) {
		g_string_append_printf(out, " # %.2f %s", per_s / NS_PER_S,
				       row->first->is_wall_clock ? "threads" : "CPUs");
		return;
	}
	for (; per_s >= 1000 && prefix[1]; prefix++)
		per_s /= 1000;
	g_string_append_printf(out, " # %.2f %.1s/s", per_s, prefix);
}

static void append_scaling(GString *out, const struct row *row)
{
	long double enabled_ns = figure_of(row, FIGURE_ENABLED_NS).mean;
	long double running_ns = figure_of(row, FIGURE_RUNNING_NS).mean;
	struct figure spread = figure_of(row, FIGURE_SPREAD);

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
	const char *state = tally_counter_state_name(row->first->state);
	g_autofree char *unit = tally_text_printable(
		row->first->has_amount && row->first->pmu_unit ? row->first->pmu_unit : "");

	if (!value.known)
		return g_strdelimit(
			g_strconcat("<", strcmp(state, "counted") ? state : "unknown", ">", NULL),
			"_", ' ');
	if (*unit)
		return g_strdup_printf("%.2Lf %s", value.mean, unit);
	return g_strdup(tally_amount_text(row->first->weight_unit, roundl(value.mean)).text);
}

static void append_count(GString *out, const struct row *row, int name_width)
{
	struct figure scaled = figure_of_value(row);
	g_autofree char *name = tally_text_printable(row->first->event);
	g_autofree char *value = value_text(row, scaled);

	g_string_append_printf(out, "%*s  %-*s", VALUE_WIDTH, value, name_width, name);
	if (scaled.known) {
		if (!append_metric(out, row) && row->elapsed_ns > 0 && !row->first->is_level &&
		    !g_str_has_prefix(row->first->event, EVENT_DURATION))
			append_rate(out, row, scaled);
		append_spread(out, scaled);
		append_scaling(out, row);
	} else if (row->first->problem) {
		g_string_append(out, " # ");
		tally_text_append_printable(out, row->first->problem);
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
	struct figure kept = figure_of(row, FIGURE_KEPT);
	struct figure lost = figure_of(row, FIGURE_LOST);
	struct figure dropped = figure_of(row, FIGURE_DROPPED);
	struct figure least = figure_of(row, FIGURE_PERIOD_MIN);
	struct figure most = figure_of(row, FIGURE_PERIOD_MAX);

	append_label(out, "samples");
	g_string_append_printf(out, "%s kept", whole(kept).text);
	append_spread(out, kept);
	if (lost.known)
		g_string_append_printf(out, ", %s lost", whole(lost).text);
	if (dropped.mean)
		g_string_append_printf(out, ", %s dropped", whole(dropped).text);
	if (least.known)
		g_string_append_printf(out, ", period %s",
				       tally_amount_text(row->first->weight_unit, least.mean).text);
	if (most.mean > least.mean)
		g_string_append_printf(out, " to %s",
				       tally_amount_text(row->first->weight_unit, most.mean).text);
	g_string_append_c(out, '\n');
}

static void append_ledger(GString *out, const struct row *row)
{
	const char *separator = "";
	bool unknown = false;

	append_label(out, "ledger");
	for (int term = FIGURE_LEDGER; term < TALLY_FIGURES; term++) {
		struct figure figure = figure_of(row, term);

		unknown |= !figure.known;
		if (*separator && !roundl(figure.mean))
			continue;
		g_string_append_printf(
			out, "%s%s %s", figure.mean < 0 ? " - " : separator,
			tally_amount_text(row->first->weight_unit, roundl(fabsl(figure.mean))).text,
			tally_figure_name(term));
		separator = " + ";
	}
	g_string_append(out, unknown ? " + an unknown rest\n" : "\n");
}

static void append_stacks(GString *out, const struct row *row)
{
	const struct tally_event_result *first = row->first;

	if (!first->figures[FIGURE_COMPLETE].known ||
	    first->figures[FIGURE_KEPT].value == (i128)first->endings[TALLY_ENDING(NOT_WANTED)])
		return;
	append_label(out, "stacks");
	g_string_append_printf(out, "%s complete, %s truncated, %s missing\n",
			       whole(figure_of(row, FIGURE_COMPLETE)).text,
			       whole(figure_of(row, FIGURE_TRUNCATED)).text,
			       whole(figure_of(row, FIGURE_MISSING)).text);
}

static void append_events(GString *out, const TallyRunsResult *result, const char *margin,
			  double elapsed_ns)
{
	const TallyAuditResult *first = result->runs[0];
	size_t name_width = MIN_NAME_WIDTH;

	for (size_t i = 0; i < first->n_events; i++)
		name_width = MAX(name_width, strlen(first->events[i].event));
	for (size_t i = 0; i < first->n_events; i++) {
		struct row row = { result, i, &first->events[i], elapsed_ns };

		g_string_append(out, margin);
		append_count(out, &row, name_width);
		if (!figure_of(&row, FIGURE_KEPT).known)
			continue;
		append_samples(out, &row);
		append_ledger(out, &row);
		append_stacks(out, &row);
	}
}

static void print(struct summary_style *style, const GString *text)
{
	if (!style->output)
		fputs(text->str, stderr);
	else if (!style->failure)
		output_write(style->output, text->str, text->len, &style->failure);
}

static void append_table(GString *out, const char *subject, const TallyRunsResult *result,
			 const struct mean *elapsed)
{
	g_string_append(out, "\nTally of ");
	tally_text_append_printable(out, subject);
	if (result->n_runs > 1)
		g_string_append_printf(out, ", the mean of %zu runs", result->n_runs);
	g_string_append(out, ":\n\n");
	append_events(out, result, "", elapsed->mean);
	if (elapsed->n) {
		g_string_append_printf(out, "\n%*.3Lf s  elapsed", VALUE_WIDTH - 2,
				       elapsed->mean / NS_PER_S);
		append_spread(out, mean_figure(elapsed));
		g_string_append_c(out, '\n');
	}
	g_string_append_c(out, '\n');
}

void summary_print(struct summary_style *style, const char *subject, const TallyRunsResult *result,
		   const int64_t *elapsed_ns, bool with_findings)
{
	g_autoptr(GString) out = g_string_new(NULL), findings = g_string_new(NULL);
	bool is_brief = style->separator || style->only_warnings;
	struct mean elapsed = { 0 };

	for (size_t i = 0; elapsed_ns && i < result->n_runs; i++)
		mean_add(&elapsed, elapsed_ns[i]);
	if (with_findings && !(is_brief && result->verdict == VERDICT_SOUND))
		tally_runs_write_text(findings, result);
	if (!is_brief)
		append_table(out, subject, result, &elapsed);
	if (style->separator && !style->no_totals)
		summary_csv_append(out, style, result, -1, elapsed.mean);
	if (style->separator)
		summary_csv_append_comment(out, findings->str);
	else
		g_string_append(out, findings->str);
	print(style, out);
}

void summary_print_interval(struct summary_style *style, TallyAuditResult *interval, int64_t at_ns,
			    int64_t length_ns)
{
	g_autofree char *margin = g_strdup_printf("%10.3f s", (double)at_ns / NS_PER_S);
	const TallyRunsResult result = { .runs = &interval, .n_runs = 1 };
	g_autoptr(GString) out = g_string_new(NULL);

	if (style->separator)
		summary_csv_append(out, style, &result, at_ns, length_ns);
	else
		append_events(out, &result, margin, length_ns);
	print(style, out);
}
