#include "tally/http/metrics.h"

#include <math.h>

#include "tally/base/text.h"

void tally_metric_family(GString *out, const char *name, const char *type, const char *help)
{
	g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void append_label(GString *out, const char *name, const char *value)
{
	g_autofree char *text = tally_text_printable(value);

	g_string_append_printf(out, "%s=\"", name);
	for (const char *at = text; *at; at++) {
		if (*at == '"' || *at == '\\')
			g_string_append_c(out, '\\');
		g_string_append_c(out, *at);
	}
	g_string_append_c(out, '"');
}

void tally_metric_value(GString *out, const char *name, double value, ...)
{
	char separator = '{';
	va_list labels;

	if (isnan(value))
		return;
	g_string_append(out, name);
	va_start(labels, value);
	for (const char *label; (label = va_arg(labels, const char *)); separator = ',') {
		g_string_append_c(out, separator);
		append_label(out, label, va_arg(labels, const char *));
	}
	va_end(labels);
	g_string_append_printf(out, "%s %.16g\n", separator == ',' ? "}" : "", value);
}

void tally_metric(GString *out, const char *name, const char *help, double value)
{
	tally_metric_family(out, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge",
			    help);
	tally_metric_value(out, name, value, NULL);
}
