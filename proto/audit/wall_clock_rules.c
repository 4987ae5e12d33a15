/* Rules that hold the wall clock's samples against the scheduler's figures for the same threads. */
#include <math.h>

#include "proto/audit/sample_rules.h"

#define TOLERANCE 0.10

/* Threads wait for a CPU behind a look, which cannot see that, so the agent's CPU time is allowed.
 */
double wall_clock_slack_ns(const struct tally_facts *facts, double time_ns)
{
	double period_ns = facts->high[HIGH_PERIOD];
	double variance = facts->real[REAL_LOOK_SQUARES] + period_ns * (time_ns + period_ns);

	return TOLERANCE * time_ns + STANDARD_ERRORS * sqrt(variance) + CLOCK_PAUSE_NS +
	       (double)facts->sum[SUM_STEAL_NS] + (double)facts->sum[SUM_AGENT_CPU_NS] +
	       SWITCH_CHARGE_NS * (double)facts->sum[SUM_CONTEXT_SWITCHES];
}

/* `unsampled_ns` is time that may be in the scheduler's account, and is known to be in no sample.
 */
static struct harm compare(const struct account *account, enum tally_sum sampled,
			   enum tally_sum scheduler, double unsampled_ns)
{
	const struct tally_facts *facts = &account->facts;
	double sampled_ns = facts->sum[sampled], scheduler_ns = facts->sum[scheduler];
	double larger_ns = fmax(sampled_ns, scheduler_ns);
	double gap_ns = fmax(sampled_ns - scheduler_ns, scheduler_ns - sampled_ns - unsampled_ns);

	return (struct harm){ gap_ns > wall_clock_slack_ns(facts, larger_ns) ? gap_ns : 0,
			      larger_ns };
}

static struct harm measure_running(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double unsampled_ns =
		(double)facts->sum[SUM_LOST_WEIGHT] + (double)facts->sum[SUM_THROTTLED_NS];

	/* There each thread has a clock of its own, which may be short of its next sample. */
	if (facts->flags & TALLY_FLAG(PER_TASK))
		unsampled_ns +=
			(double)facts->high[HIGH_PENDING_BOUND] +
			(double)(facts->sum[SUM_EXITED_BOUND] + facts->sum[SUM_CLOSED_BOUND]);
	return compare(account, SUM_SAMPLED_RUNNING_NS, SUM_SCHEDULER_RUNNING_NS, unsampled_ns);
}

static struct harm measure_runnable(const struct account *account)
{
	return compare(account, SUM_SAMPLED_RUNNABLE_NS, SUM_SCHEDULER_RUNNABLE_NS, 0);
}

static char *describe(const struct evidence *evidence, const char *state, enum tally_sum sampled,
		      enum tally_sum scheduler)
{
	const u128 *sum = evidence->worst->facts.sum;

	return g_strdup_printf("samples have threads %s for %s, but the scheduler has %s%s", state,
			       tally_amount_text(TALLY_UNIT_NS, sum[sampled]).text,
			       tally_amount_text(TALLY_UNIT_NS, sum[scheduler]).text,
			       evidence->total->accounts->len == 1 ? "" : " on the worst host");
}

static void explain_running(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message =
		describe(evidence, "running", SUM_SAMPLED_RUNNING_NS, SUM_SCHEDULER_RUNNING_NS);
	finding->advice = "the samples may keep step with periodic work, so try another period";
}

static void explain_runnable(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message = describe(evidence, "waiting for a CPU", SUM_SAMPLED_RUNNABLE_NS,
				    SUM_SCHEDULER_RUNNABLE_NS);
	finding->advice = "the agent may itself wait for a CPU, and so look at the wrong moments: "
			  "give it a higher priority, and no CPU quota";
}

const struct rule running_rule = { "accounts_disagree", 0,	  0.01,
				   VERDICT_SUSPECT,	OF_HOSTS, measure_running,
				   explain_running };

const struct rule runnable_rule = { "accounts_disagree", 0,	   0.01,
				    VERDICT_SUSPECT,	 OF_HOSTS, measure_runnable,
				    explain_runnable };
