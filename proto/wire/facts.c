#include "tally/wire/facts.h"

#define FIELD(name) offsetof(Tally__Reading, name)

/* The sums that are a field of the reading as it stands. */
static const struct {
	enum tally_sum sum;
	size_t field;
} plain_sums[] = {
	{ SUM_COUNT, FIELD(count) },
	{ SUM_ENABLED_NS, FIELD(enabled_ns) },
	{ SUM_RUNNING_NS, FIELD(running_ns) },
	{ SUM_ESTIMATE, FIELD(estimate) },
	{ SUM_UNSCHEDULED_NS, FIELD(unscheduled_ns) },
	{ SUM_KEPT, FIELD(kept) },
	{ SUM_KEPT_WEIGHT, FIELD(kept_weight) },
	{ SUM_LOST, FIELD(lost) },
	{ SUM_LOST_WEIGHT, FIELD(lost_weight) },
	{ SUM_DROPPED, FIELD(dropped) },
	{ SUM_DROPPED_WEIGHT, FIELD(dropped_weight) },
	{ SUM_EXCLUDED, FIELD(excluded) },
	{ SUM_EXCLUDED_WEIGHT, FIELD(excluded_weight) },
	{ SUM_THROTTLES, FIELD(throttles) },
	{ SUM_THROTTLED_NS, FIELD(throttled_ns) },
	{ SUM_EXITED_TASKS, FIELD(exited_tasks) },
	{ SUM_EXITED_BOUND, FIELD(exited_bound) },
	{ SUM_CLOSED_BOUND, FIELD(closed_bound) },
	{ SUM_UNNAMED_WEIGHT, FIELD(unnamed_weight) },
	{ SUM_SIDEBAND_LOST, FIELD(sideband_lost) },
	{ SUM_SHED, FIELD(shed) },
	{ SUM_FILTERED, FIELD(filtered) },
};

static void take_window(struct tally_facts *facts, const Tally__Batch *batch)
{
	facts->sum[SUM_WINDOWS] = 1;
	facts->sum[SUM_STUBS] = !!batch->stub;
	facts->sum[SUM_ENDS] = !!batch->last;
	facts->sum[SUM_COVERED_NS] = batch->duration_ns;
	facts->low[LOW_START_NS] = batch->start_unix_ns;
	facts->low[LOW_WINDOW] = batch->window;
	facts->high[HIGH_END_NS] = batch->start_unix_ns + batch->duration_ns;
	facts->high[HIGH_WINDOW] = batch->window;
	facts->high[HIGH_DURATION_NS] = batch->duration_ns;
	if (!batch->state)
		return;
	facts->sum[SUM_STATE_NS] = batch->duration_ns;
	facts->sum[SUM_CAPACITY_NS] = (u128)batch->duration_ns * batch->state->cpus;
	facts->sum[SUM_BUSY_NS] = batch->state->busy_ns;
	facts->sum[SUM_AGENT_CPU_NS] = batch->state->agent_cpu_ns;
	facts->high[HIGH_AGENT_RSS_BYTES] = batch->state->agent_rss_bytes;
}

void tally_facts_of(struct tally_facts *facts, const Tally__Batch *batch, size_t reading,
		    int64_t skew_ns)
{
	const Tally__Reading *from = batch->readings[reading];

	memset(facts, 0, sizeof(*facts));
	take_window(facts, batch);
	for (size_t i = 0; i < G_N_ELEMENTS(plain_sums); i++)
		facts->sum[plain_sums[i].sum] =
			G_STRUCT_MEMBER(uint64_t, from, plain_sums[i].field);
	for (size_t i = 0; i < MIN(from->n_endings, TALLY_ENDINGS); i++)
		facts->sum[SUM_ENDING + i] = from->endings[i];
	facts->low[LOW_PERIOD] = from->period_min;
	facts->high[HIGH_PERIOD] = from->period_max;
	facts->high[HIGH_PENDING_BOUND] = from->pending_bound;
	facts->high[HIGH_INSTANCES] = from->instances;
	facts->high[HIGH_CLOCK_AHEAD_NS] = skew_ns > 0 ? (uint64_t)skew_ns : 0;
	facts->high[HIGH_CLOCK_BEHIND_NS] = skew_ns < 0 ? -(uint64_t)skew_ns : 0;
	facts->real[REAL_WEIGHT_SQUARES] = from->weight_squares;
	if (from->enabled_ns > from->unscheduled_ns)
		facts->real[REAL_RATE_SQUARES] = (double)from->estimate * (double)from->estimate /
						 (double)(from->enabled_ns - from->unscheduled_ns);
	facts->flags = from->flags;
}

void tally_facts_add(struct tally_facts *total, const struct tally_facts *more)
{
	for (size_t i = 0; i < TALLY_SUMS; i++)
		total->sum[i] += more->sum[i];
	for (size_t i = 0; i < TALLY_LOWS; i++)
		if (more->low[i] && (!total->low[i] || more->low[i] < total->low[i]))
			total->low[i] = more->low[i];
	for (size_t i = 0; i < TALLY_HIGHS; i++)
		total->high[i] = MAX(total->high[i], more->high[i]);
	for (size_t i = 0; i < TALLY_REALS; i++)
		total->real[i] += more->real[i];
	total->flags |= more->flags;
}
