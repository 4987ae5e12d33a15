#include "collector/store/labels.h"

struct tally_digits labels_cpu_text(int32_t cpu)
{
	return cpu < 0 ? (struct tally_digits){ "" } : tally_digits(cpu);
}

uint32_t labels_sample_terms(const struct store_query *query, const Source *source)
{
	const char *const *names = query->match ? tally_selector_labels(query->match) : NULL;
	uint32_t terms = 0;

	G_STATIC_ASSERT(TALLY_MAX_SELECTOR_TERMS <= 32);
	for (unsigned i = 0; names && names[i]; i++)
		if (g_strv_contains(source->sample_labels, names[i]) &&
		    !g_str_equal(names[i], TALLY_CPU_LABEL))
			terms |= 1U << i;
	return terms;
}

bool labels_accept_set(const struct store_query *query, const Source *source,
		       const struct tally_label_set *set)
{
	return tally_selector_matches_label_set(query->match, set, source->sample_labels);
}

bool labels_accept_series(const struct store_query *query, const Source *source,
			  const struct series *series)
{
	return g_str_equal(series->event, query->event) &&
	       labels_accept_set(query, source, &series->labels);
}

bool labels_need_cpu(const struct store_query *query, const char *const *by)
{
	return g_strv_contains(by, TALLY_CPU_LABEL) ||
	       (query->match &&
		g_strv_contains(tally_selector_labels(query->match), TALLY_CPU_LABEL));
}

bool labels_accept_cpu(const struct store_query *query, int32_t cpu)
{
	return tally_selector_accepts(query->match, TALLY_CPU_LABEL, labels_cpu_text(cpu).text);
}

const char *labels_value(const char *name, const Source *source, const struct tally_label_set *set,
			 const char *cpu_text)
{
	const char *value = source ? source_label(source, name) : "";

	if (g_str_equal(name, TALLY_CPU_LABEL))
		return cpu_text;
	return *value ? value : tally_label_set_value(set, name);
}
