/* Rules about the part of a count that no sample stands for. */
#include <math.h>

#include "proto/audit/host_time.h"
#include "proto/audit/sample_rules.h"

/* How far a timer or a varying period may be from its counter, as a share of the busy count. */
#define DRIFT 0.10
/* One period may be on its way at each end of a range. */
#define PERIODS_IN_FLIGHT 2
/* Moving a timer was seen to take 8 µs on a virtual machine, and 29% of a server's count. */
#define TIMER_MOVE_NS 10000
#define MOST_MOVING_SHARE 0.4
#define LONGEST_TICK_NS (10 * NS_PER_MS)
/* A clock that counts this much of its host's time runs whatever task is on the CPU. */
#define WHOLE_HOST 0.95
/* Sums of doubles that differ by no more than this share are the same. */
#define ROUNDING 1e-6

/* The count without idle time, which would water any error down. */
static double busy_count(const struct account *account)
{
	double count = account->facts.sum[SUM_COUNT];
	double wanted = fmax(count - account->ledger.term[TERM_EXCLUDED], 0);

	if (account->facts.flags & TALLY_FLAG(PER_TASK))
		return count;
	if (!books_is_clock(account) || !rule_excludes_modes(account))
		return wanted;
	return fmax(wanted, fmin(host_time_of(&account->facts).least_busy_ns, count));
}

/* The ledger's rest, if it is more than timers drift by. Otherwise 0. */
static double rest_beyond_drift(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double rest = account->ledger.term[TERM_UNEXPLAINED], count = busy_count(account);
	bool is_clock = books_is_clock(account);
	double slack =
		fmax(PERIODS_IN_FLIGHT * rule_mean_period(facts), is_clock ? CLOCK_PAUSE_NS : 0);

	if (is_clock || facts->flags & TALLY_FLAG(FREQUENCY))
		slack = fmax(slack, DRIFT * count);
	if (facts->flags & TALLY_FLAG(WALL_CLOCK))
		slack += wall_clock_slack_ns(facts, facts->sum[SUM_SCHEDULER_RUNNING_NS]);
	/* A timer does not fire while a hypervisor has its CPU. */
	if (is_clock && rest > 0)
		slack += facts->sum[SUM_STEAL_NS];
	/* What is missing may be excluded time, but nothing excuses too many samples. */
	if (rest > 0 && facts->flags & TALLY_FLAG(EXCLUDED_UNKNOWN))
		rest = 0;
	return facts->flags & TALLY_FLAG(SAMPLED) && fabs(rest) > slack ? rest : 0;
}

/*
 * The timer of a task's or a cgroup's clock stops and starts at each context switch. If it is due
 * before the next tick, the kernel must then set the hardware's timer too, and the clock counts
 * that time while its timer stands. Only the switches of the whole host are known.
 */
static bool is_from_moving_timers(const struct account *account, double rest)
{
	const struct tally_facts *facts = &account->facts;
	double count = facts->sum[SUM_COUNT], period = rule_mean_period(facts);
	bool follows_tasks = facts->flags & TALLY_FLAG(PER_TASK) ||
			     count < WHOLE_HOST * facts->sum[SUM_CAPACITY_NS];
	double most_ns = fmin((double)facts->sum[SUM_CONTEXT_SWITCHES] * TIMER_MOVE_NS,
			      MOST_MOVING_SHARE * busy_count(account));

	return books_is_clock(account) && follows_tasks && period && period < LONGEST_TICK_NS &&
	       rest > 0 && rest <= most_ns + facts->sum[SUM_STEAL_NS];
}

static struct harm measure_unexplained(const struct account *account)
{
	double rest = rest_beyond_drift(account);

	return (struct harm){ is_from_moving_timers(account, rest) ? 0 : fabs(rest),
			      busy_count(account) };
}

static struct harm measure_moving_timers(const struct account *account)
{
	double rest = rest_beyond_drift(account);

	return (struct harm){ is_from_moving_timers(account, rest) ? rest : 0,
			      busy_count(account) };
}

static void explain_moving_timers(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message = g_strdup_printf(
		"%s of the count is in no sample, which is no more than it can take to move the "
		"sampling timer at each context switch",
		PERCENT(evidence->share));
	finding->advice = "trust the samples over the count; at 99 Hz or less, or on the whole "
			  "host, the timer is seldom moved";
}

static void explain_unexplained(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *worst = evidence->worst;
	i128 rest = worst->ledger.term[TERM_UNEXPLAINED], size = rest < 0 ? -rest : rest;
	double period = rule_mean_period(&worst->facts), busy = busy_count(worst);
	bool has_idle = busy < (double)worst->facts.sum[SUM_COUNT];
	g_autofree char *overflows =
		period ? g_strdup_printf(", or %s samples,", NUMBER(roundl(size / period))) : NULL;
	g_autofree char *fleet =
		evidence->total->accounts->len == 1
			? g_strdup_printf(" (%s)", PERCENT(evidence->share))
			: g_strdup_printf(" on the worst host (%s of all hosts' count)",
					  PERCENT(evidence->share));

	finding->message = g_strdup_printf(
		"samples stand for %s%s %s than the %s%s counted%s",
		tally_amount_text(worst->weight_unit, size).text, overflows ?: "",
		rest < 0 ? "more" : "less",
		tally_amount_text(worst->weight_unit,
				  has_idle ? (u128)busy : worst->facts.sum[SUM_COUNT])
			.text,
		has_idle ? " of busy time" : "", fleet);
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

/* A throttle that outlasts a tick is on a CPU with nothing to sample. Version 1 timed it whole. */
static double throttled_ns(const struct tally_facts *facts)
{
	return fmin(facts->sum[SUM_THROTTLED_NS], (double)facts->sum[SUM_THROTTLES] * TICK_NS);
}

/* The share of the time in which the event could happen that it was throttled for. */
static double throttled_time_share(const struct tally_facts *facts)
{
	const u128 *sum = facts->sum;
	struct host_time host = host_time_of(facts);
	double whole_ns = sum[SUM_ENABLED_NS] ?: sum[SUM_CAPACITY_NS] ?: sum[SUM_COVERED_NS];

	if (host.known && host.most_busy_ns)
		whole_ns = fmin(whole_ns, host.most_busy_ns);
	return whole_ns ? fmin(throttled_ns(facts) / whole_ns, 1) : 0;
}

/*
 * Where the count goes on through a throttle, the ledger has what was hidden. Where it stops, as a
 * hardware counter's does, only the time can tell.
 */
static struct harm measure_throttled(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double weight = fmax(rule_wanted_weight(account), 1);
	double counted = account->ledger.term[TERM_THROTTLED];

	if (facts->sum[SUM_THROTTLED_WEIGHT])
		return (struct harm){ counted, weight };
	if (!facts->sum[SUM_THROTTLES])
		return (struct harm){ 0, weight };
	return (struct harm){ fmax(fmax(counted, weight * throttled_time_share(facts)), 1e-9),
			      weight };
}

/* It gives the figures that the share comes from, and no others. */
static void explain_throttled(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct total *total = evidence->total;
	u128 throttles = total->facts.sum[SUM_THROTTLES];
	i128 counted = total->ledger.term[TERM_THROTTLED];
	g_autofree char *when = throttles ? g_strdup_printf("%s time%s", NUMBER(throttles),
							    throttles == 1 ? "" : "s")
					  : g_strdup("earlier on");

	if (counted && evidence->amount <= (double)counted * (1 + ROUNDING))
		finding->message =
			g_strdup_printf("the kernel stopped sampling %s, which hides %s of %s (%s)",
					when, tally_amount_text(total->weight_unit, counted).text,
					tally_amount_text(total->weight_unit,
							  round(evidence->amount / evidence->share))
						.text,
					PERCENT(evidence->share));
	else
		finding->message = g_strdup_printf(
			"the kernel stopped sampling %s, for %.1f ms in all, which hides %s of the "
			"event",
			when, throttled_ns(&total->facts) / NS_PER_MS, PERCENT(evidence->share));
	finding->advice = "sample less often than kernel.perf_event_max_sample_rate";
}

const struct rule unexplained_rule = { "samples_unexplained", 0,	0.005,
				       VERDICT_SUSPECT,	      OF_HOSTS, measure_unexplained,
				       explain_unexplained };

const struct rule moving_timers_rule = { "samples_unexplained", 0,	  NEVER,
					 VERDICT_SOUND,		OF_HOSTS, measure_moving_timers,
					 explain_moving_timers };

const struct rule unchecked_rule = { "samples_unexplained", 0,	      NEVER,
				     VERDICT_SOUND,	    OF_HOSTS, measure_unchecked,
				     explain_unchecked };

const struct rule throttled_rule = { "throttled",      0,	 0.01,
				     VERDICT_DEGRADED, OF_HOSTS, measure_throttled,
				     explain_throttled };
