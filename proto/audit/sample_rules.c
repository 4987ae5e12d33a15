/* Rules about samples: whether they add up to their counter, and how much they can tell. */
#include <math.h>

#include "proto/audit/findings.h"

#define NEVER INFINITY

/* No counter advances faster: sixteen a cycle at 8 GHz. */
#define MOST_PER_NS 128
/* Weights are too uneven when they are worth under a quarter of their number, and this few. */
#define UNEVEN_FACTOR 4
#define UNEVEN_MOST_WORTH 30

/* How far a timer or a varying period may be from its counter, as a share of the count. */
#define DRIFT 0.10
/* A hypervisor may hold a CPU up for this long, and its timer then fires once. */
#define CLOCK_PAUSE_NS (50 * NS_PER_MS)
/* One period may be on its way at each end of a range. */
#define PERIODS_IN_FLIGHT 2

/* A task that outlives its period leaves half of one on average. One that leaves less was brief. */
#define BRIEF_PERIODS 0.25
#define MOSTLY_SHORT_LIVED 0.5
#define LEAST_SHORT_LIVED_PERIODS 3
#define LEAST_BAD_STACKS 20
#define ENOUGH_SAMPLES 100

/* The weight that a full profile would have. Idle time is no part of it. */
static double wanted_weight(const struct account *account)
{
	double weight = 0;

	for (int term = 0; term < LEDGER_TERMS; term++)
		if (term != TERM_EXCLUDED && account->ledger.term[term] > 0)
			weight += account->ledger.term[term];
	return weight;
}

static u128 samples_taken(const struct tally_facts *facts)
{
	return facts->sum[SUM_KEPT] + facts->sum[SUM_LOST] + facts->sum[SUM_DROPPED];
}

/* The usual period, or 0 where no sample tells it. */
static double mean_period(const struct tally_facts *facts)
{
	double samples = facts->sum[SUM_KEPT] + facts->sum[SUM_EXCLUDED];

	return samples ? (facts->sum[SUM_KEPT_WEIGHT] + facts->sum[SUM_EXCLUDED_WEIGHT]) / samples
		       : 0;
}

/* How many samples of equal weight would be as precise: Kish's effective sample size. */
static double samples_worth(const struct tally_facts *facts)
{
	double weight = facts->sum[SUM_KEPT_WEIGHT], squares = facts->real[REAL_WEIGHT_SQUARES];

	return squares > 0 ? weight * weight / squares : facts->sum[SUM_KEPT];
}

static bool weight_is_impossible(const struct tally_facts *facts)
{
	return facts->sum[SUM_COVERED_NS] && facts->high[HIGH_PERIOD] != facts->low[LOW_PERIOD] &&
	       facts->high[HIGH_PERIOD] > facts->sum[SUM_COVERED_NS] * MOST_PER_NS;
}

static struct harm measure_period(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double worth = samples_worth(facts), weight = facts->sum[SUM_KEPT_WEIGHT];
	bool uneven = worth * UNEVEN_FACTOR < facts->sum[SUM_KEPT] && worth < UNEVEN_MOST_WORTH;

	/* These weights are measurements, or another tool's sums, rather than periods. */
	if (facts->flags & (TALLY_FLAG(GROUP_READ) | TALLY_FLAG(LOSS_UNKNOWN)))
		return (struct harm){ 0, weight };
	return (struct harm){ uneven || weight_is_impossible(facts) ? weight : 0, weight };
}

static void explain_period(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->worst->facts;

	/* A late timer folds the periods that it missed into one sample, which is their due. */
	if (!weight_is_impossible(facts) && !(facts->flags & TALLY_FLAG(FREQUENCY)))
		finding->verdict = VERDICT_SOUND;
	if (weight_is_impossible(facts))
		finding->message =
			g_strdup_printf("one sample weighs %s, which no counter reaches in %.3g s",
					NUMBER(facts->high[HIGH_PERIOD]),
					(double)facts->sum[SUM_COVERED_NS] / NS_PER_S);
	else
		finding->message = g_strdup_printf(
			"periods run from %s to %s: the heaviest sample carries %s of the weight, "
			"and all %s are worth %.0f",
			NUMBER(facts->low[LOW_PERIOD]), NUMBER(facts->high[HIGH_PERIOD]),
			PERCENT((double)facts->high[HIGH_PERIOD] / facts->sum[SUM_KEPT_WEIGHT]),
			NUMBER(facts->sum[SUM_KEPT]), samples_worth(facts));
	finding->advice = facts->flags & TALLY_FLAG(FREQUENCY)
				  ? "sample at a fixed period, with -c in place of -F"
				  : "the timer was held up, as on a paused or overloaded virtual "
				    "machine: record again, for longer";
}

static struct harm measure_unexplained(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double rest = account->ledger.term[TERM_UNEXPLAINED], count = facts->sum[SUM_COUNT];
	bool is_clock = books_is_clock(account);
	double slack = fmax(PERIODS_IN_FLIGHT * mean_period(facts), is_clock ? CLOCK_PAUSE_NS : 0);

	if (is_clock || facts->flags & TALLY_FLAG(FREQUENCY))
		slack = fmax(slack, DRIFT * count);
	/* What is missing may be excluded time, but nothing excuses too many samples. */
	if (rest > 0 && facts->flags & TALLY_FLAG(EXCLUDED_UNKNOWN))
		rest = 0;
	if (!(facts->flags & TALLY_FLAG(SAMPLED)) || fabs(rest) <= slack)
		rest = 0;
	return (struct harm){ fabs(rest), count };
}

static void explain_unexplained(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *worst = evidence->worst;
	i128 rest = worst->ledger.term[TERM_UNEXPLAINED], size = rest < 0 ? -rest : rest;
	double period = mean_period(&worst->facts);
	g_autofree char *overflows =
		period ? g_strdup_printf(", or %s samples,", NUMBER(roundl(size / period))) : NULL;
	g_autofree char *fleet =
		evidence->total->accounts->len == 1
			? g_strdup_printf(" (%s)", PERCENT(evidence->share))
			: g_strdup_printf(" on the worst host (%s of all hosts' count)",
					  PERCENT(evidence->share));

	finding->message = g_strdup_printf(
		"samples stand for %s%s %s than the %s counted%s",
		tally_amount_text(worst->weight_unit, size).text, overflows ?: "",
		rest < 0 ? "more" : "less",
		tally_amount_text(worst->weight_unit, worst->facts.sum[SUM_COUNT]).text, fleet);
	finding->advice = "trust the count over the samples, and try a longer period; "
			  "tally-agent doctor tests this kernel's sampling";
}

static struct harm measure_unchecked(const struct account *account)
{
	double weight = fmax(account->facts.sum[SUM_KEPT_WEIGHT], 1);
	bool unchecked = account->ledger.unknown & (1u << TERM_UNEXPLAINED);

	return (struct harm){ unchecked ? weight : 0, weight };
}

static void explain_unchecked(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->share = NAN;
	if (evidence->worst->facts.flags & TALLY_FLAG(COUNT_UNKNOWN)) {
		finding->message = g_strdup("no counter was recorded beside these samples, so "
					    "whether they are all there is unknown");
		finding->advice = "record with tally-agent for a full ledger";
	} else {
		finding->message = g_strdup("excluded time could not be sampled, so it cannot be "
					    "told from missing samples");
		finding->advice = "grant CAP_PERFMON for a full ledger";
	}
}

/* Loss that later periods already carry has no weight, but still deserves its note. */
static struct harm measure_lost(const struct account *account)
{
	double weight = account->ledger.term[TERM_LOST];

	return (struct harm){ account->facts.sum[SUM_LOST] ? fmax(weight, 1) : 0,
			      wanted_weight(account) };
}

static void explain_lost(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	double by_number = (double)facts->sum[SUM_LOST] / samples_taken(facts);
	bool carried = books_is_clock(evidence->worst) && evidence->share < by_number / 2;

	finding->message = g_strdup_printf("%s of %s samples (%s) %s", NUMBER(facts->sum[SUM_LOST]),
					   NUMBER(samples_taken(facts)), PERCENT(by_number),
					   carried ? "were missed, and later samples carry most of "
						     "their weight"
						   : "did not fit the ring");
	finding->advice = carried ? "sample less often" : "raise -m, or sample less often";
}

/* A filter's drops were asked for. */
static u128 unwanted_drops(const struct tally_facts *facts)
{
	return facts->sum[SUM_DROPPED] - MIN(facts->sum[SUM_FILTERED], facts->sum[SUM_DROPPED]);
}

static struct harm measure_dropped(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double drops = unwanted_drops(facts), weight = account->ledger.term[TERM_DROPPED];
	double amount = drops ? weight * drops / facts->sum[SUM_DROPPED] : 0;

	return (struct harm){ amount, wanted_weight(account) - (weight - amount) };
}

static void explain_dropped(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	const char *cause = "because it could not keep up";

	finding->advice = "sample less often, or use --call-graph fp";
	if (facts->sum[SUM_SHED] * 2 > unwanted_drops(facts)) {
		cause = "to stay within its budget";
		finding->advice =
			"shares still hold, but totals are low: raise the agent's budget, "
			"or sample less often";
	} else if (facts->sum[SUM_STUBS]) {
		cause = "when its spool was full";
		finding->advice =
			"check that the agent can reach the collector, or enlarge its spool";
	}
	finding->message = g_strdup_printf(
		"the agent dropped %s of %s samples (%s) %s", NUMBER(unwanted_drops(facts)),
		NUMBER(samples_taken(facts)), PERCENT(evidence->share), cause);
}

/* Some counters stop while throttled and some go on, so take the larger of time and weight. */
static struct harm measure_throttled(const struct account *account)
{
	const u128 *sum = account->facts.sum;
	double weight = fmax(wanted_weight(account), 1);
	double whole_ns = sum[SUM_ENABLED_NS] ?: sum[SUM_CAPACITY_NS] ?: sum[SUM_COVERED_NS];
	double by_time = whole_ns ? weight * fmin(sum[SUM_THROTTLED_NS] / whole_ns, 1) : 0;

	if (!sum[SUM_THROTTLES])
		return (struct harm){ 0, weight };
	return (struct harm){ fmax(fmax(account->ledger.term[TERM_THROTTLED], by_time), 1e-9),
			      weight };
}

static void explain_throttled(const struct evidence *evidence, struct tally_finding *finding)
{
	const u128 *sum = evidence->total->facts.sum;

	finding->message = g_strdup_printf(
		"the kernel stopped sampling %s time%s, for %.1f ms in all, which hides %s of the "
		"event",
		NUMBER(sum[SUM_THROTTLES]), sum[SUM_THROTTLES] == 1 ? "" : "s",
		(double)sum[SUM_THROTTLED_NS] / NS_PER_MS, PERCENT(evidence->share));
	finding->advice = "sample less often than kernel.perf_event_max_sample_rate";
}

static struct harm measure_short_lived(const struct account *account)
{
	return (struct harm){ account->ledger.term[TERM_SHORT_LIVED], wanted_weight(account) };
}

static void explain_short_lived(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	double period = mean_period(facts)
				?: (double)facts->high[HIGH_PENDING_BOUND] /
					   MAX(facts->high[HIGH_INSTANCES], 1);
	bool brief = evidence->amount < BRIEF_PERIODS * period * facts->sum[SUM_EXITED_TASKS];

	if (evidence->amount < LEAST_SHORT_LIVED_PERIODS * period ||
	    facts->sum[SUM_EXITED_TASKS] < 2 || (!brief && evidence->share < MOSTLY_SHORT_LIVED))
		finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf(
		"%s%s of the count is in no sample, as %s task%s exited before the next was due",
		facts->flags & TALLY_FLAG(EXCLUDED_UNKNOWN) ? "up to " : "",
		PERCENT(evidence->share), NUMBER(facts->sum[SUM_EXITED_TASKS]),
		facts->sum[SUM_EXITED_TASKS] == 1 ? "" : "s");
	finding->advice = "record system-wide with -a, or use a shorter period";
}

/* Endings are counted by sample, so each stands for the account's mean weight. */
static struct harm measure_stacks(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	struct stack_counts stacks = books_stacks(facts);
	double weight = facts->sum[SUM_KEPT_WEIGHT], kept = facts->sum[SUM_KEPT];

	return (struct harm){ kept ? weight * (stacks.missing + stacks.truncated) / kept : 0,
			      weight };
}

static void explain_stacks(const struct evidence *evidence, struct tally_finding *finding)
{
	static const char *const advice[TALLY_ENDINGS] = {
		[TALLY_ENDING(MISSING)] = "see them under [no stack]; frame pointers leave more "
					  "there than --call-graph auto, or dwarf in perf",
		[TALLY_ENDING(COPY_END)] = "most are deeper than the stack copy: build with "
					   "-fno-omit-frame-pointer, or copy more",
		[TALLY_ENDING(DEPTH)] = "most are at the limit on frames, as in deep recursion",
		[TALLY_ENDING(NO_RULE)] = "most end in code with no unwind rule: build it with "
					  "unwind tables or frame pointers",
		[TALLY_ENDING(NO_FILE)] =
			"most end in a file that could not be read, or outside any",
		[TALLY_ENDING(BAD_FRAME)] = "most end at a broken frame: use --call-graph auto on "
					    "code without frame pointers",
		[TALLY_ENDING(FILE_TIMEOUT)] =
			"most end in a file whose file system, such as NFS or "
			"FUSE, does not answer: they return when it does",
	};
	const struct tally_facts *facts = &evidence->total->facts;
	struct stack_counts stacks = books_stacks(facts);
	int commonest = TALLY_ENDING(MISSING);

	for (int ending = commonest; ending < TALLY_ENDINGS; ending++)
		if (facts->sum[SUM_ENDING + ending] > facts->sum[SUM_ENDING + commonest])
			commonest = ending;
	if (stacks.missing + stacks.truncated < LEAST_BAD_STACKS)
		finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf(
		"%s of %s samples (%s) lack callers: %s with no stack, %s truncated",
		NUMBER(stacks.missing + stacks.truncated), NUMBER(facts->sum[SUM_KEPT]),
		PERCENT(evidence->share), NUMBER(stacks.missing), NUMBER(stacks.truncated));
	finding->advice = advice[commonest];
}

static struct harm measure_symbols(const struct account *account)
{
	return (struct harm){ account->facts.sum[SUM_UNNAMED_WEIGHT],
			      account->facts.sum[SUM_KEPT_WEIGHT] };
}

/* A stripped function still has the right size and place. It misleads only if its file is lost. */
static void explain_symbols(const struct evidence *evidence, struct tally_finding *finding)
{
	u128 records_lost = evidence->total->facts.sum[SUM_SIDEBAND_LOST];

	if (records_lost) {
		finding->message = g_strdup_printf(
			"%s of the weight is in functions with no name, and %s records of "
			"processes and their files were lost",
			PERCENT(evidence->share), NUMBER(records_lost));
		finding->advice = "record again when fewer processes are starting";
		return;
	}
	finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf("%s of the weight is in functions that had no name on "
					   "the host",
					   PERCENT(evidence->share));
	finding->advice =
		"install debug symbols, or send them to the collector with PUT /v1/symbols";
}

static struct harm measure_overflow(const struct account *account)
{
	return (struct harm){ account->facts.sum[SUM_OVERFLOWED_WEIGHT],
			      account->facts.sum[SUM_KEPT_WEIGHT] };
}

static void explain_overflow(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message = g_strdup_printf("a label had more values than one window may hold, so "
					   "%s samples (%s) have [other] for it",
					   NUMBER(evidence->total->facts.sum[SUM_OVERFLOWED]),
					   PERCENT(evidence->share));
	finding->advice = "totals are whole, but a selection by that label misses those samples: "
			  "narrow the capture with include, or shorten its windows";
}

static struct harm measure_few(const struct account *account)
{
	return (struct harm){ account->estimate.state <= COUNTER_SCALED, 1 };
}

static void explain_few(const struct evidence *evidence, struct tally_finding *finding)
{
	u128 kept = evidence->total->facts.sum[SUM_KEPT];

	if (kept >= ENOUGH_SAMPLES)
		return;
	finding->share = NAN;
	g_clear_pointer(&finding->hosts, g_strfreev);
	/* The 95% interval of a share near one half. */
	finding->message =
		kept ? g_strdup_printf("with %s sample%s, a share may be off by %.0f points",
				       NUMBER(kept), kept == 1 ? "" : "s", 100 * 0.98 / sqrt(kept))
		     : g_strdup("no sample was kept");
	finding->advice = "measure for longer, or sample more often";
}

const struct rule sample_rules[] = {
	{ "period_unstable", 0, 0.10, VERDICT_SUSPECT, measure_period, explain_period },
	{ "samples_unexplained", 0, 0.005, VERDICT_SUSPECT, measure_unexplained,
	  explain_unexplained },
	{ "samples_lost", 0, 0.01, VERDICT_DEGRADED, measure_lost, explain_lost },
	{ "samples_lost", 0, 0.01, VERDICT_DEGRADED, measure_dropped, explain_dropped },
	{ "throttled", 0, 0.01, VERDICT_DEGRADED, measure_throttled, explain_throttled },
	{ "short_lived_tasks", 0.05, 0.20, VERDICT_DEGRADED, measure_short_lived,
	  explain_short_lived },
	{ "stacks_missing", 0.005, 0.20, VERDICT_DEGRADED, measure_stacks, explain_stacks, true },
	{ "symbols_missing", 0.05, 0.20, VERDICT_DEGRADED, measure_symbols, explain_symbols, true },
	{ "limit_reached", 0, 0.20, VERDICT_DEGRADED, measure_overflow, explain_overflow },
	{ "few_samples", 0, NEVER, VERDICT_SOUND, measure_few, explain_few },
	{ "samples_unexplained", 0, NEVER, VERDICT_SOUND, measure_unchecked, explain_unchecked },
	{ 0 },
};
