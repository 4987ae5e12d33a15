/*
 * Rules about the kernel's accounts of the selected cgroups. They are in books of their own, since
 * they speak for an answer without being among its events.
 */
#include <math.h>

#include "proto/audit/sample_rules.h"
#include "tally/wire/event.h"

#define TOLERANCE 0.05
/* Samples and accounts are read this far apart at each end of a range, on each busy CPU. */
#define EDGES_NS (2 * CLOCK_PAUSE_NS)
/* A quota that bites less than this part of the time explains nothing. */
#define LEAST_THROTTLED_SHARE 0.001

static const struct tally_facts *shown(const struct account *account)
{
	return account->selected ?: &account->facts;
}

static bool is_event(const struct account *account, const char *event)
{
	return g_str_equal(account->event, event);
}

/* How far the samples are below the account, or above it if negative; 0 if chance explains it. */
static double gap_ns(const struct account *account)
{
	const struct tally_facts *facts = account->selected;

	/* A whole host is held against /proc/stat. */
	if (!facts || !facts->high[HIGH_PERIOD] || !is_event(account, TALLY_CGROUP_CPU))
		return 0;

	double kernel_ns = facts->sum[SUM_COUNT], sampled_ns = facts->sum[SUM_SAMPLED_RUNNING_NS];
	double larger_ns = fmax(kernel_ns, sampled_ns), period_ns = facts->high[HIGH_PERIOD];
	double cpus = fmax(larger_ns / fmax(account->facts.sum[SUM_COVERED_NS], 1), 1);
	double slack_ns = TOLERANCE * larger_ns +
			  STANDARD_ERRORS * sqrt(period_ns * (larger_ns + period_ns)) +
			  cpus * EDGES_NS + fmin(account->facts.sum[SUM_STEAL_NS], larger_ns / 2);

	return fabs(kernel_ns - sampled_ns) > slack_ns ? kernel_ns - sampled_ns : 0;
}

/*
 * Only the host's switches and interrupts are known, so all of them are allowed for. A kernel that
 * times interrupts leaves them out of the account, but they are in the samples.
 */
static bool is_explained(const struct account *account)
{
	const u128 *sum = account->facts.sum;
	double gap = gap_ns(account);

	return gap > 0 ? gap <= SWITCH_CHARGE_NS * (double)sum[SUM_CONTEXT_SWITCHES]
		       : -gap <= (double)sum[SUM_IRQ_NS];
}

static struct harm harm_of_gap(const struct account *account, bool explained)
{
	const u128 *sum = shown(account)->sum;

	return (struct harm){ is_explained(account) == explained ? fabs(gap_ns(account)) : 0,
			      fmax(sum[SUM_COUNT], sum[SUM_SAMPLED_RUNNING_NS]) };
}

static struct harm measure_gap(const struct account *account)
{
	return harm_of_gap(account, false);
}

static struct harm measure_explained_gap(const struct account *account)
{
	return harm_of_gap(account, true);
}

static void explain_gap(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *worst = evidence->worst;
	const u128 *sum = worst->selected->sum;

	finding->message =
		g_strdup_printf("samples stand for %s of the selected cgroups' CPU time, but the "
				"kernel charged them %s%s",
				tally_amount_text(TALLY_UNIT_NS, sum[SUM_SAMPLED_RUNNING_NS]).text,
				tally_amount_text(TALLY_UNIT_NS, sum[SUM_COUNT]).text,
				evidence->total->accounts->len == 1 ? "" : " on the worst host");
	if (!is_explained(worst))
		finding->advice =
			"the samples may keep step with periodic work, so try another "
			"frequency; or the service's processes may have another cgroup label";
	else if (gap_ns(worst) > 0)
		finding->advice =
			"the host switches tasks often enough to explain this: the scheduler "
			"charges a task from its wake-up, and samples show what really ran";
	else
		finding->advice =
			"the host's interrupts can explain this: they are in the samples of "
			"the task that they hit, and not in its account";
}

static struct harm measure_quota(const struct account *account)
{
	return (struct harm){ is_event(account, TALLY_CGROUP_THROTTLED)
				      ? shown(account)->sum[SUM_COUNT]
				      : 0,
			      account->facts.sum[SUM_COVERED_NS] };
}

static void explain_quota(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *worst = evidence->worst;

	if (shown(worst)->sum[SUM_COUNT] < LEAST_THROTTLED_SHARE * worst->facts.sum[SUM_COVERED_NS])
		return;
	finding->message = g_strdup_printf(
		"a CPU quota held the selection back for %s, summed over its CPUs%s",
		tally_amount_text(TALLY_UNIT_NS, (u128)evidence->amount).text,
		evidence->total->accounts->len == 1 ? "" : " and hosts");
	finding->advice = "that time is in no CPU profile: raise the quota, or see where threads "
			  "were held with a wall-clock capture";
}

const struct rule service_rules[] = {
	{ "accounts_disagree", 0, 0.01, VERDICT_SUSPECT, OF_HOSTS, measure_gap, explain_gap },
	{ "accounts_disagree", 0, NEVER, VERDICT_SOUND, OF_HOSTS, measure_explained_gap,
	  explain_gap },
	{ "cpu_quota_hit", 0, NEVER, VERDICT_SOUND, OF_HOSTS, measure_quota, explain_quota },
	{ 0 },
};
