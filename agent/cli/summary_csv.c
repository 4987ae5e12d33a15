#include "agent/cli/summary_csv.h"

#include <math.h>

#include "agent/cli/figures.h"
#include "agent/perf/event.h"
#include "tally/base/text.h"

struct line {
	GString *out;
	const char *separator;
};

/* As in perf, nothing is quoted. A field cannot have the separator, so it gets "_" in its place. */
static G_GNUC_PRINTF(2, 3) void add_field(const struct line *line, const char *format, ...)
{
	g_autoptr(GString) field = g_string_new(NULL);
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	tally_text_append_printable(field, text);
	g_string_replace(field, line->separator, "_", 0);
	g_string_append_printf(line->out, "%s%s", field->str, line->separator);
}

static bool is_clock(const struct row *row)
{
	return g_str_equal(row->first->weight_unit, TALLY_UNIT_NS) &&
	       !g_str_has_prefix(row->first->event, EVENT_DURATION);
}

static void add_value(const struct line *line, const struct row *row, struct figure value)
{
	const struct tally_event_result *event = row->first;
	bool in_ns = g_str_equal(event->weight_unit, TALLY_UNIT_NS);

	if (!value.known)
		add_field(line, g_str_equal(tally_counter_state_name(event->state), "not_supported")
					? "<not supported>"
					: "<not counted>");
	else if (is_clock(row) || event->has_amount)
		add_field(line, "%.2Lf", value.mean / (is_clock(row) ? NS_PER_MS : 1));
	else
		add_field(line, "%.0Lf", value.mean);
	add_field(line, "%s",
		  is_clock(row)				 ? "msec"
		  : in_ns				 ? "ns"
		  : event->has_amount && event->pmu_unit ? event->pmu_unit
							 : "");
}

static void add_metric(const struct line *line, const struct row *row, struct figure value)
{
	double figure;
	const struct tally_ratio *metric = figure_of_metric(row, &figure);
	bool has_rate = value.known && row->elapsed_ns > 0 && !row->first->is_level;

	if (!metric && has_rate)
		figure = (double)value.mean / row->elapsed_ns * (is_clock(row) ? 1 : NS_PER_S);
	if (metric || has_rate)
		add_field(line, "%.3f", figure);
	else
		g_string_append(line->out, line->separator);
	add_field(line, "%s",
		  metric	  ? metric->kind->description
		  : !has_rate	  ? ""
		  : is_clock(row) ? "CPUs utilized"
				  : "/sec");
}

static void append_row(GString *out, const struct summary_style *style, const struct row *row,
		       int64_t at_ns)
{
	const struct line line = { out, style->separator };
	g_autofree char *name = g_strdup(row->first->event);
	char *part = style->names == NAMES_PLAIN ? NULL : strchr(name, '@');
	struct figure value = figure_of_value(row);
	long double enabled_ns = figure_of(row, FIGURE_ENABLED_NS).mean;
	long double running_ns = figure_of(row, FIGURE_RUNNING_NS).mean;

	if (part)
		*part++ = '\0';
	if (at_ns >= 0)
		add_field(&line, "%16.9f", (double)at_ns / NS_PER_S);
	if (part && style->names == NAMES_WITH_CPU)
		add_field(&line, "%s", part);
	add_value(&line, row, value);
	add_field(&line, "%s", name);
	if (style->names == NAMES_WITH_CGROUP)
		add_field(&line, "%s", part ?: style->cgroup);
	if (row->result->n_runs > 1)
		add_field(&line, "%.2f%%",
			  isnan(value.spread) ? 0 : 100 * value.spread / sqrt(row->result->n_runs));
	add_field(&line, "%.0Lf", running_ns);
	add_field(&line, "%.2Lf", enabled_ns ? 100 * running_ns / enabled_ns : 100);
	add_metric(&line, row, value);
	g_string_append_c(g_string_truncate(out, out->len - strlen(style->separator)), '\n');
}

void summary_csv_append(GString *out, const struct summary_style *style,
			const TallyRunsResult *result, int64_t at_ns, double elapsed_ns)
{
	for (size_t i = 0; i < result->runs[0]->n_events; i++)
		append_row(out, style,
			   &(struct row){ result, i, &result->runs[0]->events[i], elapsed_ns },
			   at_ns);
}

void summary_csv_append_comment(GString *out, const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (char **line = lines; *line; line++)
		if (**line)
			g_string_append_printf(out, "# %s\n", *line);
}
