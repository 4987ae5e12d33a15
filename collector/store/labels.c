#include "collector/store/labels.h"

struct tally_digits labels_cpu_text(int32_t cpu)
{
	return cpu < 0 ? (struct tally_digits){ "" } : tally_digits(cpu);
}

bool labels_accept_series(const struct store_query *query, const struct series *series)
{
	if (!g_str_equal(series->event, query->event))
		return false;
	if (!query->match)
		return true;
	for (const char *const *name = tally_selector_labels(query->match); *name; name++) {
		const char *value = series_label(series, *name);

		if (value && !tally_selector_accepts(query->match, *name, value))
			return false;
	}
	return true;
}

bool labels_need_cpu(const struct store_query *query, const char *const *by)
{
	return g_strv_contains(by, "cpu") ||
	       (query->match && g_strv_contains(tally_selector_labels(query->match), "cpu"));
}

bool labels_accept_cpu(const struct store_query *query, int32_t cpu)
{
	return tally_selector_accepts(query->match, "cpu", labels_cpu_text(cpu).text);
}

const char *labels_value(const char *name, const Source *source, const struct series *series,
			 const char *cpu_text)
{
	const char *value = g_str_equal(name, "cpu") ? cpu_text : series_label(series, name);

	return value ? value : source_label(source, name);
}
