#include "collector/query/outliers.h"

#include <math.h>

#include "collector/query/grouping.h"

#define MIN_PEERS 5
#define MAX_LISTED 50
#define MAD_TO_DEVIATION 1.4826
#define MIN_SCORE 3.5
/* Peers that agree closely must not make a host stand out by a few percent. */
#define MIN_DEVIATION 0.05

/* One rate or metric of one host. */
struct figure {
	const struct host *host;
	size_t peers; /* its group */
	const char *of;
	double value;
	double seconds;	  /* that a rate was counted over; 0 for a ratio */
	size_t numerator; /* of a metric, which kinds of core each have under one name */
};

/* What hosts are compared by: a counter's rate, or a level's average. */
static struct figure figure_of(const struct counter_sum *sum, bool is_level)
{
	if (is_level)
		return (struct figure){ .value = counter_sum_value(sum) / (double)sum->snapshots };
	return (struct figure){ .value = counter_sum_rate(sum),
				.seconds = (double)sum->covered_ns / NS_PER_S };
}

static void add_figures(GArray *figures, const struct host *host, size_t peers,
			const CounterEvents *events, GHashTable *sums_of_source)
{
	g_autofree struct counter_sum *sums = g_new0(struct counter_sum, events->inputs->len + 1);

	for (size_t i = 0; i < host->n_sources; i++) {
		const struct counter_sum *own =
			g_hash_table_lookup(sums_of_source, host->sources[i]);

		for (size_t event = 0; own && event < events->inputs->len; event++) {
			sums[event].known |= own[event].known;
			sums[event].value += own[event].value;
			sums[event].covered_ns += own[event].covered_ns;
			sums[event].snapshots += own[event].snapshots;
		}
	}
	for (size_t i = 0; i < events->inputs->len; i++) {
		struct figure figure = figure_of(
			&sums[i], measure_is_level(counter_events_at(events, i)->measure));

		figure.host = host;
		figure.peers = peers;
		figure.of = counter_events_name(events, i);
		if (isfinite(figure.value))
			g_array_append_val(figures, figure);
	}
	for (size_t i = 0; i < events->ratios->len; i++) {
		const struct tally_ratio *ratio = counter_events_ratio(events, i);
		double rates[TALLY_RATIO_MOST_TERMS];

		for (size_t term = 0; term < ratio->n_terms; term++)
			rates[term] = counter_sum_rate(&sums[ratio->terms[term].input]);

		struct figure metric = { host, peers, ratio->kind->name,
					 tally_ratio_of(ratio, rates),
					 .numerator = ratio->numerator };

		if (isfinite(metric.value))
			g_array_append_val(figures, metric);
	}
}

static int compare_sets(const struct figure *a, const struct figure *b)
{
	return COMPARE(a->peers, b->peers) ?: strcmp(a->of, b->of) ?: COMPARE(a->numerator, b->numerator);
}

static int compare_values(const void *left, const void *right)
{
	const struct figure *a = left, *b = right;

	return compare_sets(a, b) ?: COMPARE(a->value, b->value);
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* The median and its absolute deviation, which the outliers themselves cannot move. */
static void score_peers(struct figure *figures, size_t n, GArray *outliers)
{
	double median = (figures[(n - 1) / 2].value + figures[n / 2].value) / 2, deviation;
	/* The most extreme of n ordinary hosts lies near sqrt(2 ln n). */
	double threshold = fmax(MIN_SCORE, 1 + sqrt(2 * log(n)));
	g_autofree double *distances = g_new(double, n);

	for (size_t i = 0; i < n; i++)
		distances[i] = fabs(figures[i].value - median);
	qsort(distances, n, sizeof(*distances), compare_doubles);
	deviation = fmax(MAD_TO_DEVIATION * distances[n / 2], MIN_DEVIATION * median);
	for (struct figure *figure = figures; figure < figures + n; figure++) {
		double seconds = figure->seconds;
		/* A few rare events are chance. */
		double chance = seconds > 0 ? sqrt(fmax(median * seconds, 1)) / seconds : 0;
		double score = (figure->value - median) / fmax(deviation, chance);

		if (isfinite(score) && fabs(score) > threshold)
			g_array_append_vals(outliers,
					    &(struct outlier){ figure->host, figure->of,
							       figure->value, median, score,
							       n - 1 },
					    1);
	}
}

static int compare_scores(const void *left, const void *right)
{
	const struct outlier *a = left, *b = right;

	return COMPARE(fabs(b->score), fabs(a->score)) ?: COMPARE(a->host, b->host) ?:
										       strcmp(a->of, b->of);
}

GArray *outliers_find(const HostList *hosts, const CounterEvents *events, GHashTable *sums,
		      const char *const *by)
{
	g_autoptr(GArray) figures = g_array_new(false, false, sizeof(struct figure));
	GArray *outliers = g_array_new(false, false, sizeof(struct outlier));
	g_auto(Grouping) grouping = grouping_new(by);
	unsigned of_hosts = grouping_mask(&grouping, (const char *[]){ "host", "agent", NULL });
	struct figure *all;

	for (size_t i = 0; i < hosts->items->len; i++) {
		const struct host *host = host_list_at(hosts, i);
		size_t group = grouping_add_labels(&grouping, &host->latest->identity, NULL);

		add_figures(figures, host, grouping_replace(&grouping, group, of_hosts, ""), events,
			    sums);
	}
	g_array_sort(figures, compare_values);
	all = (struct figure *)figures->data;
	for (size_t first = 0, end = 0; first < figures->len; first = end) {
		while (end < figures->len && compare_sets(&all[first], &all[end]) == 0)
			end++;
		if (end - first >= MIN_PEERS)
			score_peers(&all[first], end - first, outliers);
	}
	g_array_sort(outliers, compare_scores);
	return g_array_set_size(outliers, MIN(outliers->len, MAX_LISTED));
}
