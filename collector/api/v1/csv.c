#include "collector/api/v1/csv.h"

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

static void append_scalar(GString *out, const json_t *value)
{
	g_string_append_c(out, ',');
	if (!value || json_is_null(value))
		return;
	tally_json_dump(out, value, false);
	g_string_truncate(out, out->len - strlen("\n"));
}

static void append_series(GString *out, const json_t *times, const json_t *series,
			  const char *const *by)
{
	static const char *const columns[] = { "values", "rates", "running", "scaled", "hosts" };
	const json_t *name = json_object_get(series, "event") ?: json_object_get(series, "name");
	g_autoptr(GString) keys = g_string_new(NULL);

	append_text(keys, json_string_value(name));
	for (; *by; by++)
		append_text(keys, json_string_value(
					  json_object_get(json_object_get(series, "labels"), *by)));
	for (size_t bucket = 0; bucket < json_array_size(times); bucket++) {
		json_int_t seconds = json_integer_value(json_array_get(times, bucket));

		g_string_append(out, tally_time_text(seconds * NS_PER_S).text);
		g_string_append(out, keys->str);
		for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
			append_scalar(out,
				      json_array_get(json_object_get(series, columns[i]), bucket));
		g_string_append(out, "\r\n");
	}
}

void csv_write_counters(GString *out, const json_t *answer, const char *const *by)
{
	static const char *const tables[] = { "series", "metrics" };

	g_string_append(out, "time,event");
	for (const char *const *label = by; *label; label++)
		append_text(out, *label);
	g_string_append(out, ",value,rate,running,scaled,hosts\r\n");
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		const json_t *table = json_object_get(answer, tables[i]);

		for (size_t row = 0; row < json_array_size(table); row++)
			append_series(out, json_object_get(answer, "times"),
				      json_array_get(table, row), by);
	}
}
