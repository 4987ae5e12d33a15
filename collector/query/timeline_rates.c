#include "collector/query/timeline_rates.h"

#include <math.h>

/* Windows share a pass if their lengths are the same power of this. */
#define LENGTH_RATIO 1.25
#define MAX_PASSES 32
/* So many windows in a bucket fill it almost evenly, whatever their lengths. */
#define MANY_WINDOWS 20

struct TimelineRates {
	const SourceList *sources;
	const struct buckets *buckets;
	Rates *rates;
	unsigned passes_left; /* a bit for each */
	int pass, first_pass;
	struct spread *spreads; /* for each bucket */
	struct rate *totals;	/* likewise; only their times are used */
	size_t bytes;
};

bool timeline_is_sampled(const struct tally_facts *facts)
{
	return facts->flags & (TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ));
}

static int pass_of(const TimelineRates *rates, const struct source_info *source)
{
	double length =
		(double)source->span.window_ns * MANY_WINDOWS / buckets_width_ns(rates->buckets);

	return length <= 1 ? 0 : MIN(lround(log(length) / log(LENGTH_RATIO)), MAX_PASSES - 1);
}

TimelineRates *timeline_rates_read(const SourceList *sources, const struct buckets *buckets,
				   GError **error)
{
	Rates *read = rates_read(sources, buckets, timeline_is_sampled, error);
	TimelineRates *rates;

	if (!read)
		return NULL;
	rates = g_new(TimelineRates, 1);
	*rates = (TimelineRates){ sources, buckets, read,
				  .spreads = g_new0(struct spread, buckets->n),
				  .totals = g_new0(struct rate, buckets->n) };
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source->readings && !source->left_out)
			rates->passes_left |= 1U << pass_of(rates, source);
	}
	rates->passes_left = rates->passes_left ?: 1;
	rates->first_pass = g_bit_nth_lsf(rates->passes_left, -1);
	return rates;
}

static void clear_spreads(TimelineRates *rates)
{
	for (size_t i = 0; i < rates->buckets->n; i++) {
		g_free(rates->spreads[i].factors);
		rates->spreads[i] = (struct spread){ 0 };
	}
	rates->bytes = 0;
}

void timeline_rates_free(TimelineRates *rates)
{
	clear_spreads(rates);
	rates_free(rates->rates);
	g_free(rates->spreads);
	g_free(rates->totals);
	g_free(rates);
}

size_t timeline_rates_bytes(const TimelineRates *rates)
{
	return rates->bytes;
}

/* A source whose first batch in the range came after the list was read is in the first pass. */
static bool is_in_pass(const void *context, uint64_t id)
{
	const TimelineRates *rates = context;
	const struct source_info *source = source_list_find(rates->sources, id);

	if (!source || !source->readings)
		return rates->pass == rates->first_pass;
	return !source->left_out && pass_of(rates, source) == rates->pass;
}

bool timeline_rates_next_pass(TimelineRates *rates, struct store_query *query)
{
	if (!rates->passes_left)
		return false;
	rates->pass = g_bit_nth_lsf(rates->passes_left, -1);
	rates->passes_left &= ~(1U << rates->pass);
	clear_spreads(rates);
	*query = rates->buckets->query;
	query->keeps_source = is_in_pass;
	query->keeps_context = rates;
	return true;
}

/* Makes room for the buckets from `first` up to `end`. */
static void widen(TimelineRates *rates, struct spread *spread, size_t first, size_t end)
{
	double *factors;

	if (spread->n) {
		end = MAX(end, spread->first + spread->n);
		first = MIN(first, spread->first);
	}
	if (end - first == spread->n)
		return;
	factors = g_new0(double, end - first);
	for (size_t i = 0; i < spread->n; i++)
		factors[spread->first - first + i] = spread->factors[i];
	rates->bytes += (end - first - spread->n) * sizeof(double);
	g_free(spread->factors);
	*spread = (struct spread){ first, end - first, factors, spread->weight };
}

void timeline_rates_add(TimelineRates *rates, const struct store_facts *row, double weight)
{
	struct spread *spread = &rates->spreads[buckets_index(rates->buckets, row->bucket_ns)];
	size_t n_parts;
	const struct rate_part *parts =
		rates_split(rates->rates, source_list_find(rates->sources, row->source->id),
			    row->event, &row->facts, &n_parts);

	if (!n_parts)
		return;
	widen(rates, spread, parts[0].bucket, parts[n_parts - 1].bucket + 1);
	spread->weight += weight;
	for (size_t i = 0; i < n_parts; i++) {
		spread->factors[parts[i].bucket - spread->first] += weight * parts[i].factor;
		rate_add(&rates->totals[parts[i].bucket], &parts[i], 0);
	}
}

const struct spread *timeline_rates_spread(const TimelineRates *rates, size_t bucket)
{
	return &rates->spreads[bucket];
}

double timeline_rates_seconds(const TimelineRates *rates, size_t bucket)
{
	return rate_seconds(&rates->totals[bucket]);
}
