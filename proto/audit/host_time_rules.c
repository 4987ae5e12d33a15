/* Rules that hold the samples of a clock against the kernel's other accounts of CPU time. */
#include <math.h>

#include "proto/audit/host_time.h"
#include "proto/audit/sample_rules.h"

/* How far the two may be apart, as a share of the larger, beside what chance allows. */
#define TOLERANCE 0.05
#define TOLERANCE_OF_TICKS_ALONE 0.5
/* At each end of a range a CPU may be a period behind, and /proc/stat a hundredth of a second. */
#define STAT_RESOLUTION_NS (10 * NS_PER_MS)
#define RANGE_ENDS 2

/* A wake-up makes two switches, and was seen to be charged 12 µs: this many make a gap of 5%. */
#define MANY_SWITCHES_PER_BUSY_S 8000
#define LEAST_BUSY_CPUS 0.25

/* A clock that is only read on another event's samples cannot tell work from idleness. */
static bool is_timed(const struct account *account)
{
	return books_is_clock(account) && !(account->facts.flags & TALLY_FLAG(GROUP_READ));
}

/* The two figures that are nearest to each other. They are equal if the accounts overlap. */
struct comparison {
	double sampled_ns, kernel_ns;
};

/*
 * A capture of some CPUs, or of a cgroup, does not see what the rest of the host did. The kernel
 * can overstate the time for which a cgroup's clock was enabled, so there the count says what it
 * saw.
 */
static double unseen_ns(const u128 *sum)
{
	bool is_whole_host = sum[SUM_ENABLED_NS] >= (1 - TOLERANCE) * sum[SUM_CAPACITY_NS];
	u128 seen_ns =
		is_whole_host ? sum[SUM_ENABLED_NS] : MIN(sum[SUM_ENABLED_NS], sum[SUM_COUNT]);

	return fmax((double)sum[SUM_CAPACITY_NS] - seen_ns, 0);
}

static struct comparison compare(const struct account *account, const struct host_time *host)
{
	const u128 *sum = account->facts.sum;
	const i128 *term = account->ledger.term;
	/* A filter's rejects were busy time too. What was lost or throttled may have been idle. */
	double least_ns = term[TERM_SAMPLED] + term[TERM_DROPPED];
	double most_ns = least_ns + term[TERM_LOST] +
			 fmax(term[TERM_THROTTLED], sum[SUM_THROTTLED_NS]) +
			 (rule_excludes_modes(account) ? term[TERM_EXCLUDED] : 0);

	if (least_ns > host->most_busy_ns)
		return (struct comparison){ least_ns, host->most_busy_ns };
	return (struct comparison){ most_ns, fmax(host->least_busy_ns - unseen_ns(sum), most_ns) };
}

static double slack_ns(const struct tally_facts *facts, const struct host_time *host,
		       double larger_ns)
{
	double cpus = (double)facts->sum[SUM_CAPACITY_NS] / fmax(facts->sum[SUM_STATE_NS], 1);
	double period_ns = rule_mean_period(facts) ?: (double)facts->high[HIGH_PENDING_BOUND];
	double edges_ns =
		RANGE_ENDS * (1 + ledger_holes(facts)) * cpus * (period_ns + STAT_RESOLUTION_NS);
	/* After a stall of the agent, the kernel's figures are spread evenly over its windows. */
	double guessed_ns = cpus * (double)facts->sum[SUM_INTERPOLATED_NS];

	return (host->exact ? TOLERANCE : TOLERANCE_OF_TICKS_ALONE) * larger_ns +
	       STANDARD_ERRORS * sqrt(period_ns * larger_ns) + edges_ns + guessed_ns;
}

static struct harm measure_accounts(const struct account *account)
{
	struct host_time host = host_time_of(&account->facts);

	if (!host.known || !is_timed(account) || account->ledger.unknown)
		return (struct harm){ 0, rule_wanted_weight(account) };

	struct comparison times = compare(account, &host);
	double gap_ns = fabs(times.sampled_ns - times.kernel_ns);
	double larger_ns = fmax(times.sampled_ns, times.kernel_ns);

	if (gap_ns <= slack_ns(&account->facts, &host, larger_ns))
		return (struct harm){ 0, rule_wanted_weight(account) };
	return (struct harm){ gap_ns, larger_ns };
}

static void explain_accounts(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *worst = evidence->worst;
	struct host_time host = host_time_of(&worst->facts);
	struct comparison times = compare(worst, &host);
	g_autofree char *share =
		evidence->total->accounts->len == 1
			? g_strdup_printf(", a gap of %s", PERCENT(evidence->share))
			: g_strdup_printf(" on the worst host; the gaps are %s of all hosts' time",
					  PERCENT(evidence->share));

	finding->message =
		g_strdup_printf("samples stand for %s of CPU time, but /proc/stat has %s %s%s",
				tally_amount_text(TALLY_UNIT_NS, times.sampled_ns).text,
				times.sampled_ns < times.kernel_ns ? "at least" : "at most",
				tally_amount_text(TALLY_UNIT_NS, times.kernel_ns).text, share);
	finding->advice = "the samples may keep step with periodic work, so try another period; "
			  "tally-agent doctor tests this kernel's sampling";
}

static double switches_per_busy_s(const struct tally_facts *facts, const struct host_time *host)
{
	return (double)facts->sum[SUM_CONTEXT_SWITCHES] * NS_PER_S / host->most_busy_ns;
}

/*
 * The scheduler starts to charge a task when it is woken, and not when it starts to run. Samples
 * see what really ran in between, so a task that wakes often reads below its cgroup's account.
 */
static struct harm measure_wakeups(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	struct host_time host = host_time_of(facts);
	double weight = rule_wanted_weight(account);
	double least_ns = fmax(LEAST_BUSY_CPUS * facts->sum[SUM_COVERED_NS], NS_PER_S);
	bool many = is_timed(account) && host.most_busy_ns >= least_ns &&
		    switches_per_busy_s(facts, &host) >= MANY_SWITCHES_PER_BUSY_S;

	return (struct harm){ many ? weight : 0, weight };
}

static void explain_wakeups(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->worst->facts;
	struct host_time host = host_time_of(facts);

	finding->share = NAN;
	finding->message = g_strdup_printf(
		"tasks were switched %s times for each second of CPU time%s; the scheduler charges "
		"a task from its wake-up, before it runs, so top and a cgroup's cpu.stat will read "
		"higher than the samples of one that wakes often",
		NUMBER(round(switches_per_busy_s(facts, &host))),
		evidence->total->accounts->len == 1 ? "" : " on the busiest such host");
	finding->advice = "the samples show what really ran; fewer wake-ups, as from batching "
			  "requests, narrow the gap";
}

const struct rule accounts_rule = { "accounts_disagree", 0,	   0.01,
				    VERDICT_SUSPECT,	 OF_HOSTS, measure_accounts,
				    explain_accounts };

const struct rule wakeups_rule = { "accounts_disagree", 0,	  NEVER,
				   VERDICT_SOUND,	OF_HOSTS, measure_wakeups,
				   explain_wakeups };
