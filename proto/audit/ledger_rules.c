/* Rules about the part of a count that no sample stands for. */
#include <math.h>

#include "proto/audit/sample_rules.h"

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

static struct harm measure_unexplained(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double rest = account->ledger.term[TERM_UNEXPLAINED], count = facts->sum[SUM_COUNT];
	bool is_clock = books_is_clock(account);
	double slack =
		fmax(PERIODS_IN_FLIGHT * rule_mean_period(facts), is_clock ? CLOCK_PAUSE_NS : 0);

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
	double period = rule_mean_period(&worst->facts);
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

/* Some counters stop while throttled and some go on, so take the larger of time and weight. */
static struct harm measure_throttled(const struct account *account)
{
	const u128 *sum = account->facts.sum;
	double weight = fmax(rule_wanted_weight(account), 1);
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
	return (struct harm){ account->ledger.term[TERM_SHORT_LIVED], rule_wanted_weight(account) };
}

static void explain_short_lived(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	double period = rule_mean_period(facts)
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

const struct rule unexplained_rule = {
	"samples_unexplained", 0, 0.005, VERDICT_SUSPECT, measure_unexplained, explain_unexplained
};

const struct rule unchecked_rule = {
	"samples_unexplained", 0, NEVER, VERDICT_SOUND, measure_unchecked, explain_unchecked
};

const struct rule throttled_rule = { "throttled",      0, 0.01, VERDICT_DEGRADED, measure_throttled,
				     explain_throttled };

const struct rule short_lived_rule = {
	"short_lived_tasks", 0.05, 0.20, VERDICT_DEGRADED, measure_short_lived, explain_short_lived
};
