#include "collector/query/outliers.h"

#include <math.h>

#include "collector/query/amount.h"
#include "collector/query/grouping.h"

#define LEAST_PEERS 5
#define MOST_LISTED 50
#define MAD_TO_DEVIATION 1.4826
#define LEAST_SCORE 3.5
/* Peers that agree closely must not make a host stand out by a few percent. */
#define LEAST_DEVIATION 0.05

struct figure {
	const struct host *host;
	size_t peers; /* its group */
	const char *of;
	double value;
	double seconds; /* that a rate was counted over; 0 for a ratio */
	double median, score;
	size_t n_peers;
};

static bool names_a_host(const char *label)
{
	return g_str_equal(label, "host") || g_str_equal(label, "agent");
}

static void add_figures(GArray *figures, const struct host *host, size_t peers,
			const Columns *columns)
{
	g_autofree struct amount *amounts = g_new0(struct amount, columns->events->len + 1);

	for (size_t i = 0; i < host->n_sources; i++) {
		for (size_t r = 0; r < surveyed_n_readings(host->sources[i]); r++) {
			const struct reading *reading = surveyed_reading(host->sources[i], r);

			if (reading->primary)
				amount_add(&amounts[columns_find(columns, reading->event)],
					   &reading->facts);
		}
	}
	for (size_t i = 0; i < columns->events->len; i++) {
		struct figure rate = { host, peers, columns_event(columns, i),
				       amount_rate(&amounts[i]),
				       (double)amounts[i].covered_ns / NS_PER_S };

		if (isfinite(rate.value))
			g_array_append_val(figures, rate);
	}
	for (size_t i = 0; i < columns->ratios->len; i++) {
		const struct tally_ratio *ratio = columns_ratio(columns, i);
		struct figure metric = { host, peers, ratio->kind->name,
					 amount_rate(&amounts[ratio->numerator]) /
						 amount_rate(&amounts[ratio->denominator]) };

		if (isfinite(metric.value))
			g_array_append_val(figures, metric);
	}
}

static int compare_sets(const struct figure *a, const struct figure *b)
{
	return COMPARE(a->peers, b->peers) ?: strcmp(a->of, b->of);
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
	double threshold = fmax(LEAST_SCORE, 1 + sqrt(2 * log(n)));
	g_autofree double *distances = g_new(double, n);

	for (size_t i = 0; i < n; i++)
		distances[i] = fabs(figures[i].value - median);
	qsort(distances, n, sizeof(*distances), compare_doubles);
	deviation = fmax(MAD_TO_DEVIATION * distances[n / 2], LEAST_DEVIATION * median);
	for (struct figure *figure = figures; figure < figures + n; figure++) {
		double seconds = figure->seconds;
		/* A few rare events are chance. */
		double chance = seconds > 0 ? sqrt(fmax(median * seconds, 1)) / seconds : 0;

		figure->median = median;
		figure->n_peers = n - 1;
		figure->score = (figure->value - median) / fmax(deviation, chance);
		if (isfinite(figure->score) && fabs(figure->score) > threshold)
			g_array_append_vals(outliers, figure, 1);
	}
}

static int compare_scores(const void *left, const void *right)
{
	const struct figure *a = left, *b = right;

	return COMPARE(fabs(b->score), fabs(a->score)) ?: COMPARE(a->host, b->host) ?:
										       strcmp(a->of, b->of);
}

static json_t *figure_json(const struct figure *figure)
{
	return json_pack("{so so so sf sf sf si}", "host",
			 tally_json_text(figure->host->latest->is.host), "agent",
			 tally_json_text(figure->host->latest->is.agent), "of",
			 tally_json_text(figure->of), "value", figure->value, "median",
			 figure->median, "score", figure->score, "peers", (int)figure->n_peers);
}

json_t *outliers_json(const Roll *roll, const Columns *columns, const char *const *by)
{
	g_autoptr(GArray) figures = g_array_new(false, false, sizeof(struct figure));
	g_autoptr(GArray) outliers = g_array_new(false, false, sizeof(struct figure));
	g_auto(Grouping) grouping = grouping_new(by);
	json_t *rows = json_array();
	struct figure *all;

	for (size_t i = 0; i < roll->hosts->len; i++) {
		const struct host *host = roll_host(roll, i);
		size_t group = grouping_add_source(&grouping, &host->latest->is);

		add_figures(figures, host, grouping_blank(&grouping, group, names_a_host), columns);
	}
	g_array_sort(figures, compare_values);
	all = (struct figure *)figures->data;
	for (size_t first = 0, end = 0; first < figures->len; first = end) {
		while (end < figures->len && compare_sets(&all[first], &all[end]) == 0)
			end++;
		if (end - first >= LEAST_PEERS)
			score_peers(&all[first], end - first, outliers);
	}
	g_array_sort(outliers, compare_scores);
	for (size_t i = 0; i < MIN(outliers->len, MOST_LISTED); i++)
		json_array_append_new(rows,
				      figure_json(&g_array_index(outliers, struct figure, i)));
	return rows;
}
