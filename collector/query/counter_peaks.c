#include "collector/query/counter_peaks.h"

#include <math.h>

#include "collector/query/measure.h"
#include "tally/audit/counter.h"

struct height {
	double peak, mean;
};

struct peaks {
	const struct counter_reader *reader;
	const struct buckets *buckets;
	GArray *heights; /* struct height, by group and then event */
};

static void add_row(void *context, const struct counter_row *row)
{
	const struct peaks *peaks = context;
	const CounterEvents *events = peaks->reader->events;
	size_t index = row->group * events->inputs->len + row->event;
	double value = (double)tally_estimate_of(&row->facts).scaled;
	struct height *height;

	if (measure_is_level(counter_events_at(events, row->event)->measure))
		value /= (double)MAX(row->facts.sum[SUM_SNAPSHOTS], 1);
	else /* A brief window is noisy, so it is spread over its whole bucket. */
		value /= fmax((double)row->facts.sum[SUM_COVERED_NS],
			      (double)buckets_width_ns(peaks->buckets));
	g_array_set_size(peaks->heights, MAX(peaks->heights->len, index + 1));
	height = &g_array_index(peaks->heights, struct height, index);
	height->peak = fmax(height->peak, value);
	height->mean += value / (double)peaks->buckets->n;
}

long double *counter_peaks_score(const struct counter_reader *reader, const struct buckets *buckets,
				 GError **error)
{
	g_autoptr(GArray) heights = g_array_new(false, true, sizeof(struct height));

	if (!counter_rows_read(reader, &buckets->query, add_row,
			       &(struct peaks){ reader, buckets, heights }, error))
		return NULL;

	size_t n_groups = reader->grouping->groups->len, n_events = reader->events->inputs->len;
	g_autofree long double *of_event = g_new0(long double, n_groups + 1);
	long double *scores = g_new0(long double, n_groups + 1);

	g_array_set_size(heights, n_groups * n_events);
	for (size_t event = 0; event < n_events; event++) {
		for (size_t group = 0; group < n_groups; group++) {
			const struct height *height =
				&g_array_index(heights, struct height, group * n_events + event);

			of_event[group] = fmax(height->peak, height->mean);
		}

		g_autoptr(GArray) ranked = grouping_rank(reader->grouping, of_event);
		for (size_t rank = 0; rank < n_groups; rank++) {
			size_t group = g_array_index(ranked, size_t, rank);

			if (of_event[group] > 0)
				scores[group] = fmaxl(scores[group], n_groups - rank);
		}
	}
	return scores;
}
