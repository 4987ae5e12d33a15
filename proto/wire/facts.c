#include "tally/wire/facts.h"

#include "tally/base/intern.h"
#include "tally/wire/summed.h"

G_STATIC_ASSERT(SUM_RUNTIME_GAP + TALLY_RUNTIME_GAPS - 1 <= SUM_LAST_RUNTIME_GAP);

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
	{ SUM_EXITED_SAMPLED, FIELD(exited_sampled) },
	{ SUM_CLOSED_BOUND, FIELD(closed_bound) },
	{ SUM_UNNAMED_WEIGHT, FIELD(unnamed_weight) },
	{ SUM_SIDEBAND_LOST, FIELD(sideband_lost) },
	{ SUM_SHED, FIELD(shed) },
	{ SUM_FILTERED, FIELD(filtered) },
	{ SUM_UNLABELLED, FIELD(unlabelled) },
	{ SUM_OVERFLOWED, FIELD(overflowed) },
	{ SUM_OVERFLOWED_WEIGHT, FIELD(overflowed_weight) },
	{ SUM_THINNED_WEIGHT, FIELD(thinned_weight) },
	{ SUM_FILTERED_WEIGHT, FIELD(filtered_weight) },
	{ SUM_THROTTLED_WEIGHT, FIELD(throttled_weight) },
	{ SUM_IDLE_THROTTLED_NS, FIELD(idle_throttled_ns) },
	{ SUM_LOOKS, FIELD(looks) },
	{ SUM_SAMPLED_RUNNING_NS, FIELD(sampled_running_ns) },
	{ SUM_SCHEDULER_RUNNING_NS, FIELD(scheduler_running_ns) },
	{ SUM_SAMPLED_RUNNABLE_NS, FIELD(sampled_runnable_ns) },
	{ SUM_SCHEDULER_RUNNABLE_NS, FIELD(scheduler_runnable_ns) },
	{ SUM_CGROUPS_MERGED, FIELD(cgroups_merged) },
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
	facts->sum[SUM_IDLE_NS] = batch->state->idle_ns;
	facts->sum[SUM_STEAL_NS] = batch->state->steal_ns;
	facts->sum[SUM_IRQ_NS] = batch->state->irq_ns;
	facts->sum[SUM_CONTEXT_SWITCHES] = batch->state->context_switches;
	facts->sum[SUM_AGENT_CPU_NS] = batch->state->agent_cpu_ns;
	facts->high[HIGH_AGENT_RSS_BYTES] = batch->state->agent_rss_bytes;
}

void tally_facts_of(struct tally_facts *facts, const Tally__Batch *batch, size_t reading,
		    int64_t skew_ns)
{
	const Tally__Reading *from = batch->readings[reading];

	if (from->summed) {
		tally_summed_read(from->summed, facts);
		return;
	}
	memset(facts, 0, sizeof(*facts));
	take_window(facts, batch);
	for (size_t i = 0; i < G_N_ELEMENTS(plain_sums); i++)
		facts->sum[plain_sums[i].sum] =
			G_STRUCT_MEMBER(uint64_t, from, plain_sums[i].field);
	for (size_t i = 0; i < MIN(from->n_endings, TALLY_ENDINGS); i++)
		facts->sum[SUM_ENDING + i] = from->endings[i];
	for (size_t i = 0; i < from->n_gap_count; i++)
		facts->sum[SUM_RUNTIME_GAP + from->gap_cause[i]] += from->gap_count[i];
	facts->sum[SUM_ESTIMATED_WEIGHT] = tally_reading_estimated_weight(from);
	facts->sum[SUM_THINNED] = from->thinned_weight ? from->shed : 0;
	if (from->flags & TALLY_FLAG(INTERPOLATED))
		facts->sum[SUM_INTERPOLATED_NS] = batch->duration_ns;
	/* An import is one snapshot, however many batches it takes. */
	facts->sum[SUM_SNAPSHOTS] = from->aggregation == TALLY_AGGREGATION(LEVEL) &&
				    (!batch->imported || batch->window == 1);
	facts->low[LOW_PERIOD] = from->period_min;
	facts->high[HIGH_PERIOD] = from->period_max;
	facts->high[HIGH_PENDING_BOUND] = from->pending_bound;
	facts->high[HIGH_INSTANCES] = from->instances;
	facts->high[HIGH_CLOCK_AHEAD_NS] = skew_ns > 0 ? (uint64_t)skew_ns : 0;
	facts->high[HIGH_CLOCK_BEHIND_NS] = skew_ns < 0 ? -(uint64_t)skew_ns : 0;
	facts->high[HIGH_KEPT] = from->kept;
	facts->high[HIGH_COUNT] = from->flags & TALLY_FLAG(SAMPLED) ? from->count : 0;
	facts->real[REAL_WEIGHT_SQUARES] = from->weight_squares;
	facts->real[REAL_LOOK_SQUARES] = from->look_squares;
	if (from->enabled_ns > from->unscheduled_ns)
		facts->real[REAL_RATE_SQUARES] = (double)from->estimate * (double)from->estimate /
						 (double)(from->enabled_ns - from->unscheduled_ns);
	facts->flags = from->flags & ~TALLY_FLAG(BY_LABEL_SET);
	if (from->n_counter_label_set)
		facts->flags |= TALLY_FLAG(BY_LABEL_SET);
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

/* Senders' facts can contradict each other, so a difference stops at 0. */
static u128 less(u128 whole, u128 part)
{
	return whole - MIN(part, whole);
}

u128 tally_facts_sampled_weight(const struct tally_facts *facts)
{
	return less(facts->sum[SUM_KEPT_WEIGHT], facts->sum[SUM_ESTIMATED_WEIGHT]);
}

struct tally_discarded tally_facts_discarded(const struct tally_facts *facts)
{
	const u128 *sum = facts->sum;
	u128 dropped = less(sum[SUM_DROPPED], sum[SUM_THINNED]);
	u128 weight = less(sum[SUM_DROPPED_WEIGHT], sum[SUM_THINNED_WEIGHT]);
	u128 samples = less(dropped, sum[SUM_FILTERED]);

	if (!samples)
		return (struct tally_discarded){ 0 };
	if (sum[SUM_FILTERED] && !sum[SUM_FILTERED_WEIGHT])
		weight = weight / dropped * samples +
			 (u128)((long double)(weight % dropped) * samples / dropped);
	return (struct tally_discarded){ samples, less(weight, sum[SUM_FILTERED_WEIGHT]) };
}

/* A label set's facts while they are added up: a batch can have too many for the full struct. */
struct label_set_sums {
	uint64_t label_set;
	uint64_t kept, kept_weight, unnamed_weight, period_max, endings[TALLY_ENDINGS];
	uint64_t estimated_weight, gaps[TALLY_RUNTIME_GAPS];
	double weight_squares;
	u128 counted[SUM_UNSCHEDULED_NS - SUM_COUNT + 1], sampled_ns;
	bool has_count;
};

static struct label_set_sums *sums_of(struct tally_intern *table, uint64_t label_set)
{
	uint32_t index = tally_intern_add(table, &label_set);

	return tally_intern_row(table, index);
}

static bool is_named(const TallyBatch *batch, uint32_t node)
{
	return node &&
	       *batch->functions[batch->locations[batch->nodes[node].location].function].name;
}

static void add_samples(struct tally_intern *table, const TallyBatch *batch, size_t reading)
{
	const Tally__Reading *from = batch->message->readings[reading];

	for (size_t i = 0; i < batch->samples[reading].n_rows; i++) {
		const struct tally_sample *row = &batch->samples[reading].rows[i];
		struct label_set_sums *sums = sums_of(table, row->label_set);

		sums->kept += row->count;
		sums->kept_weight += row->weight;
		sums->unnamed_weight += is_named(batch, row->node) ? 0 : row->weight;
		sums->endings[row->ending] += row->count;
		if (row->count) {
			sums->period_max = MAX(sums->period_max, row->weight / row->count);
			sums->weight_squares +=
				(double)row->weight * (double)row->weight / (double)row->count;
		}
	}
	for (size_t i = 0; i < from->n_spread_label_set; i++)
		sums_of(table, from->spread_label_set[i])->weight_squares +=
			from->spread_squares[i];
	for (size_t i = 0; i < from->n_estimated_label_set; i++)
		sums_of(table, from->estimated_label_set[i])->estimated_weight +=
			from->estimated_weight[i];
	for (size_t i = 0; i < from->n_gap_count; i++)
		sums_of(table, from->gap_label_set[i])->gaps[from->gap_cause[i]] +=
			from->gap_count[i];
}

static void add_counts(struct tally_intern *table, const Tally__Reading *reading)
{
	for (size_t i = 0; i < reading->n_counter_label_set; i++) {
		struct tally_count row = tally_reading_count(reading, i);
		struct label_set_sums *sums = sums_of(table, row.label_set);
		/* A count with no times, such as a cgroup's account, is its own estimate. */
		const uint64_t values[] = { row.count, row.enabled_ns, row.running_ns,
					    row.enabled_ns ? row.estimate : row.count,
					    row.unscheduled_ns };

		for (size_t j = 0; j < G_N_ELEMENTS(values); j++)
			sums->counted[j] += values[j];
		sums->sampled_ns += row.sampled_ns;
		if (!(reading->flags & TALLY_FLAG(SAMPLED)))
			sums->period_max = MAX(sums->period_max, reading->period_max);
		sums->has_count = true;
	}
}

static void each_summed(const Tally__Reading *reading, tally_facts_fn each, void *context)
{
	for (size_t i = 0; i < reading->n_summed_label_sets; i++) {
		struct tally_facts facts;

		tally_summed_read(reading->summed_label_sets[i], &facts);
		each(context, reading->summed_label_sets[i]->label_set, &facts);
	}
}

void tally_facts_of_label_sets(const TallyBatch *batch, size_t reading, tally_facts_fn each,
			       void *context)
{
	struct tally_intern table;

	if (batch->message->exported) {
		each_summed(batch->message->readings[reading], each, context);
		return;
	}
	tally_intern_init(&table, sizeof(uint64_t), sizeof(struct label_set_sums));
	add_samples(&table, batch, reading);
	add_counts(&table, batch->message->readings[reading]);
	for (uint32_t i = 0; i < table.n_rows; i++) {
		const struct label_set_sums *sums = tally_intern_row(&table, i);
		struct tally_facts facts = {
			.sum = { [SUM_KEPT] = sums->kept,
				 [SUM_KEPT_WEIGHT] = sums->kept_weight,
				 [SUM_ESTIMATED_WEIGHT] =
					 MIN(sums->estimated_weight, sums->kept_weight),
				 [SUM_UNNAMED_WEIGHT] = sums->unnamed_weight,
				 [SUM_SAMPLED_RUNNING_NS] = sums->sampled_ns },
			.high[HIGH_PERIOD] = sums->period_max,
			.real[REAL_WEIGHT_SQUARES] = sums->weight_squares,
			.flags = sums->has_count ? TALLY_FLAG(OPENED) : 0,
		};

		memcpy(&facts.sum[SUM_COUNT], sums->counted, sizeof(sums->counted));
		for (size_t j = 0; j < TALLY_ENDINGS; j++)
			facts.sum[SUM_ENDING + j] = sums->endings[j];
		for (size_t j = 0; j < TALLY_RUNTIME_GAPS; j++)
			facts.sum[SUM_RUNTIME_GAP + j] = sums->gaps[j];
		each(context, sums->label_set, &facts);
	}
	tally_intern_clear(&table);
}

bool tally_labels_may_be_late(const char *const *names, const char *const *sample_labels)
{
	/* The rest come from a process's program, its cgroup or its pod, which must be read. */
	static const char *const prompt[] = { "cpu",	      "comm",	     "thread",
					      "pid",	      "tid",	     "runtime",
					      "thread_state", "thread_idle", NULL };

	for (; *names; names++)
		if (g_strv_contains(sample_labels, *names) && !g_strv_contains(prompt, *names))
			return true;
	return false;
}
