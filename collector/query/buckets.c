#include "collector/query/buckets.h"

#define DEFAULT_BUCKETS 120
/* One stall can make a window of any length, so only this much of one widens the step. */
#define MAX_TYPICAL_WINDOW_NS (300 * NS_PER_S)
#define DAY_S (24 * 3600)

int64_t buckets_round_step(int64_t length_ns, unsigned most)
{
	/* Past ten minutes, each is a whole number of one of the store's coarser buckets. */
	static const int seconds[] = { 1,   2,	  5,	10,   20,   30,	   60,	  120,	300,
				       600, 1200, 1800, 3600, 7200, 10800, 21600, 43200 };
	int64_t least_ns = length_ns / most, day_ns = DAY_S * NS_PER_S;

	for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++)
		if (seconds[i] * NS_PER_S >= least_ns)
			return seconds[i] * NS_PER_S;
	return (least_ns + day_ns - 1) / day_ns * day_ns;
}

/* The windows of many processes share a source, and spread evenly only if whole ones fit a step. */
static int64_t fit_to_window(int64_t step_ns, int64_t window_ns)
{
	int64_t whole_ns = MAX((window_ns + NS_PER_S / 2) / NS_PER_S, 1) * NS_PER_S;
	int64_t next_ns = buckets_round_step(step_ns + 1, 1);

	return step_ns % whole_ns && !(next_ns % whole_ns) ? next_ns : step_ns;
}

/* A step shorter than any source's windows would leave buckets empty between them. */
static int64_t automatic_step(const SourceList *sources)
{
	const struct store_query *query = &sources->selection->query;
	u128 longest_ns = 0;
	int64_t window_ns, step_ns;
	bool pushed = false;

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];
		const struct tally_facts *facts = source_info_fullest_facts(source);

		pushed |= facts && source->identity.pushed;
		if (facts && !source->left_out)
			longest_ns = MAX(longest_ns, facts->sum[SUM_COVERED_NS] /
							     MAX(facts->sum[SUM_WINDOWS], 1));
	}
	window_ns = MIN(longest_ns, MAX_TYPICAL_WINDOW_NS);
	/* Both are taken as a little less, since neither ranges nor windows are exactly round. */
	step_ns = MAX(buckets_round_step(query->to_ns - query->from_ns, DEFAULT_BUCKETS + 5),
		      buckets_round_step(window_ns / 100 * 95, 1));
	return pushed ? fit_to_window(step_ns, window_ns) : step_ns;
}

int64_t buckets_reporting_step(const SourceList *sources)
{
	double longest_ns = 0;

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct tally_facts *facts =
			source_info_fullest_facts(sources->items->pdata[i]);

		if (!facts || !facts->sum[SUM_WINDOWS])
			continue;

		/*
		 * A snapshot may have no duration, so this goes by the time between their starts.
		 */
		double n = (double)facts->sum[SUM_WINDOWS];
		double window_ns = (double)facts->sum[SUM_COVERED_NS] / n;
		double spanned_ns = (double)(facts->high[HIGH_END_NS] - facts->low[LOW_START_NS]);

		longest_ns =
			MAX(longest_ns, n > 1 ? (spanned_ns - window_ns) / (n - 1) : window_ns);
	}
	return (int64_t)(MIN(longest_ns, MAX_TYPICAL_WINDOW_NS) * 0.95);
}

bool buckets_plan_part(struct buckets *buckets, const Selection *selection, int64_t from_ns,
		       int64_t to_ns, int64_t step_ns, GError **error)
{
	struct store_query stepped = selection->query;

	stepped.step_ns = step_ns;
	if (!store_plan(selection->context->store, &stepped, error))
		return false;
	*buckets = (struct buckets){ selection->query, selection->query.from_ns, 1 };
	step_ns = buckets->query.step_ns = stepped.step_ns;
	if (!step_ns)
		return true;
	buckets->first_ns = from_ns - from_ns % step_ns;
	buckets->n = (MAX(to_ns - 1, from_ns) - buckets->first_ns) / step_ns + 1;
	if (buckets->n > MAX_BUCKETS)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a step of %s makes %zu buckets, and the limit is %d\n"
				  "  use a longer step or a shorter range",
				  tally_duration_text(step_ns).text, buckets->n, MAX_BUCKETS);
	return true;
}

bool buckets_plan(struct buckets *buckets, const SourceList *sources, int64_t step_ns,
		  GError **error)
{
	const Selection *selection = sources->selection;

	return buckets_plan_part(
		buckets, selection, selection->query.from_ns, selection->query.to_ns,
		step_ns == STEP_AUTOMATIC ? automatic_step(sources) : step_ns, error);
}

size_t buckets_index(const struct buckets *buckets, int64_t bucket_ns)
{
	if (!buckets->query.step_ns || bucket_ns < buckets->first_ns)
		return 0;
	return MIN((size_t)((bucket_ns - buckets->first_ns) / buckets->query.step_ns),
		   buckets->n - 1);
}

int64_t buckets_start_ns(const struct buckets *buckets, size_t index)
{
	return buckets->first_ns + (int64_t)index * buckets->query.step_ns;
}

int64_t buckets_width_ns(const struct buckets *buckets)
{
	return buckets->query.step_ns ?: buckets->query.to_ns - buckets->query.from_ns;
}
