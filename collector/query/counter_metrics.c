#include "collector/query/counter_metrics.h"

#include "collector/query/counter_sum.h"

struct CounterMetrics {
	const CounterEvents *events;
	size_t n_rows, n_buckets;
	struct metric {
		GHashTable *sources;	  /* that counted all its events */
		struct counter_sum *sums; /* by row, then bucket, then term */
	} of[];
};

static bool counted_all(const CounterEvents *events, const struct tally_ratio *ratio,
			const struct source_info *source)
{
	for (size_t i = 0; i < ratio->n_terms; i++) {
		const struct tally_ratio_input *input =
			counter_events_input(events, ratio->terms[i].input);
		const struct reading *reading = source_info_find_reading(source, input->event);

		if (!reading || !tally_ratio_can_use(input, &reading->facts))
			return false;
	}
	return !source->left_out;
}

CounterMetrics *counter_metrics_new(const SourceList *sources, const CounterEvents *events,
				    size_t n_rows, size_t n_buckets)
{
	CounterMetrics *metrics =
		g_malloc(sizeof(*metrics) + events->ratios->len * sizeof(struct metric));

	*metrics = (CounterMetrics){ events, n_rows, n_buckets };
	for (size_t i = 0; i < events->ratios->len; i++) {
		const struct tally_ratio *ratio = counter_events_ratio(events, i);
		struct metric *metric = &metrics->of[i];

		metric->sources = g_hash_table_new(NULL, NULL);
		metric->sums =
			g_new0(struct counter_sum, n_rows * (n_buckets + 1) * ratio->n_terms);
		for (size_t source = 0; source < sources->items->len; source++)
			if (counted_all(events, ratio, sources->items->pdata[source]))
				g_hash_table_add(metric->sources, sources->items->pdata[source]);
	}
	return metrics;
}

void counter_metrics_free(CounterMetrics *metrics)
{
	for (size_t i = 0; i < metrics->events->ratios->len; i++) {
		g_hash_table_unref(metrics->of[i].sources);
		g_free(metrics->of[i].sums);
	}
	g_free(metrics);
}

size_t counter_metrics_bytes(const CounterEvents *events, size_t n_rows, size_t n_buckets)
{
	size_t n_terms = 0;

	for (size_t i = 0; i < events->ratios->len; i++)
		n_terms += counter_events_ratio(events, i)->n_terms;
	return n_terms * n_rows * (n_buckets + 1) * sizeof(struct counter_sum);
}

static struct counter_sum *terms_at(const CounterMetrics *metrics, size_t ratio, size_t row,
				    size_t bucket)
{
	size_t n_terms = counter_events_ratio(metrics->events, ratio)->n_terms;

	return &metrics->of[ratio].sums[(row * (metrics->n_buckets + 1) + bucket) * n_terms];
}

void counter_metrics_add(CounterMetrics *metrics, const struct counter_row *row, size_t bucket)
{
	for (size_t i = 0; i < metrics->events->ratios->len; i++) {
		const struct tally_ratio *ratio = counter_events_ratio(metrics->events, i);
		GHashTable *sources = metrics->of[i].sources;

		for (size_t term = 0; term < ratio->n_terms; term++) {
			if (ratio->terms[term].input != row->event ||
			    (g_hash_table_size(sources) &&
			     !g_hash_table_contains(sources, row->source)))
				continue;
			counter_sum_add(&terms_at(metrics, i, row->group, bucket)[term],
					&row->facts);
			counter_sum_add(&terms_at(metrics, i, row->group, metrics->n_buckets)[term],
					&row->facts);
		}
	}
}

bool counter_metrics_has(const CounterMetrics *metrics, size_t ratio, size_t row)
{
	for (size_t i = 0; i < counter_events_ratio(metrics->events, ratio)->n_terms; i++)
		if (!terms_at(metrics, ratio, row, metrics->n_buckets)[i].known)
			return false;
	return true;
}

double counter_metrics_value(const CounterMetrics *metrics, size_t ratio, size_t row, size_t bucket)
{
	const struct tally_ratio *formula = counter_events_ratio(metrics->events, ratio);
	double rates[TALLY_RATIO_MOST_TERMS];

	for (size_t i = 0; i < formula->n_terms; i++)
		rates[i] = counter_sum_rate(&terms_at(metrics, ratio, row, bucket)[i]);
	return tally_ratio_of(formula, rates);
}
