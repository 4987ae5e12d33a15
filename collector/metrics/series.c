#include "collector/metrics/series.h"

#include "tally/base/text.h"
#include "tally/http/metrics.h"

/* No printable text holds it. */
#define SEPARATOR "\n"

struct RuleSeries {
	const struct metric_rule *rule;
	GMutex lock;
	GHashTable *weights; /* from the values, printable and each with a SEPARATOR, to a u128 */
	u128 overflow;
};

RuleSeries *rule_series_new(const struct metric_rule *rule)
{
	RuleSeries *series = g_new0(RuleSeries, 1);

	series->rule = rule;
	g_mutex_init(&series->lock);
	series->weights = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	/* Prometheus can see a counter's first rise only if it saw it at 0. */
	if (!*rule->labels)
		rule_series_add(series, NULL, 0);
	return series;
}

void rule_series_free(RuleSeries *series)
{
	g_hash_table_unref(series->weights);
	g_mutex_clear(&series->lock);
	g_free(series);
}

/* Values that are written alike must be one series. NULL stands for those past the limit. */
static char *key_of(const RuleSeries *series, const char *const *values)
{
	GString *key = g_string_new(NULL);

	for (size_t i = 0; series->rule->labels[i]; i++) {
		tally_text_append_printable(key, values ? values[i] : TALLY_OTHER);
		g_string_append(key, SEPARATOR);
	}
	return g_string_free(key, false);
}

void rule_series_add(RuleSeries *series, const char *const *values, u128 weight)
{
	g_autofree char *key = key_of(series, values);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&series->lock);
	u128 *sum = g_hash_table_lookup(series->weights, key);

	if (!sum && g_hash_table_size(series->weights) >= MAX_RULE_SERIES) {
		series->overflow += weight;
		g_free(key);
		key = key_of(series, NULL);
		sum = g_hash_table_lookup(series->weights, key);
	}
	if (!sum) {
		sum = g_new0(u128, 1);
		g_hash_table_insert(series->weights, g_steal_pointer(&key), sum);
	}
	*sum += weight;
}

static void write_line(GString *out, const struct metric_rule *rule, const char *key, u128 weight)
{
	g_auto(GStrv) values = g_strsplit(key, SEPARATOR, 0);
	const char *pairs[2 * MAX_RULE_LABELS] = { NULL };

	for (size_t i = 0; rule->labels[i]; i++) {
		pairs[2 * i] = rule->labels[i];
		pairs[2 * i + 1] = values[i];
	}
	G_STATIC_ASSERT(G_N_ELEMENTS(pairs) == 8);
	tally_metric_value(out, WEIGHT_METRIC, (double)weight, RULE_LABEL, rule->name, pairs[0],
			   pairs[1], pairs[2], pairs[3], pairs[4], pairs[5], pairs[6], pairs[7],
			   NULL);
}

void rule_series_write(RuleSeries *series, GString *out)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&series->lock);
	GHashTableIter all;
	void *key, *weight;

	g_hash_table_iter_init(&all, series->weights);
	while (g_hash_table_iter_next(&all, &key, &weight))
		write_line(out, series->rule, key, *(const u128 *)weight);
}

u128 rule_series_overflow(RuleSeries *series)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&series->lock);

	return series->overflow;
}
