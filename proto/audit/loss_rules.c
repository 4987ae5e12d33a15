/* Rules about samples that were taken, and then lost by the kernel or dropped by Tally. */
#include <math.h>

#include "proto/audit/advice.h"
#include "proto/audit/sample_rules.h"

/* Loss that later periods already carry has no weight, but still deserves its note. */
static struct harm measure_lost(const struct account *account)
{
	double weight = account->ledger.term[TERM_LOST];

	return (struct harm){ account->facts.sum[SUM_LOST] ? fmax(weight, 1) : 0,
			      rule_wanted_weight(account) };
}

static void explain_lost(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	double by_number = (double)facts->sum[SUM_LOST] / rule_samples_taken(facts);
	bool carried = books_is_clock(evidence->worst) && evidence->share < by_number / 2;

	finding->message = g_strdup_printf("%s of %s samples (%s) %s", NUMBER(facts->sum[SUM_LOST]),
					   NUMBER(rule_samples_taken(facts)), PERCENT(by_number),
					   carried ? "were missed, and later samples carry most of "
						     "their weight"
						   : "did not fit the ring");
	/* Rings are sized to last a certain time, so a lower rate does not outlast a stall. */
	bool stalled = evidence->worst->facts.sum[SUM_INTERPOLATED_NS];

	finding->advice = carried ? "sample less often"
				  : advice_text(stalled ? ADVICE_STALLED : ADVICE_RING_FULL);
}

/* A filter's drops were asked for, so they are no part of what a full profile would have. */
static double wanted_less_filtered(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;

	return rule_wanted_weight(account) - (double)account->ledger.term[TERM_DROPPED] +
	       (double)(tally_facts_discarded(facts).weight + facts->sum[SUM_THINNED_WEIGHT]);
}

static u128 samples_less_filtered(const struct tally_facts *facts)
{
	return rule_samples_taken(facts) - MIN(facts->sum[SUM_FILTERED], facts->sum[SUM_DROPPED]);
}

static struct harm measure_dropped(const struct account *account)
{
	return (struct harm){ tally_facts_discarded(&account->facts).weight,
			      wanted_less_filtered(account) };
}

static void explain_dropped(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	u128 dropped = tally_facts_discarded(facts).samples, taken = samples_less_filtered(facts);
	const char *cause = "because it could not keep up";

	finding->advice = advice_text(ADVICE_FELL_BEHIND);
	if (facts->sum[SUM_STUBS]) {
		cause = "when its spool was full";
		finding->advice =
			"check that the agent can reach the collector, or enlarge its spool";
	} else if ((facts->sum[SUM_SHED] - facts->sum[SUM_THINNED]) * 2 > dropped) {
		cause = "to stay within its budget, and did not scale the others up";
		finding->advice = "totals are low, and so are the shares of what ran meanwhile: "
				  "upgrade the agent, which then scales them";
	}
	finding->message =
		g_strdup_printf("the agent dropped %s of %s samples (%s) %s", NUMBER(dropped),
				NUMBER(taken), PERCENT((double)dropped / taken), cause);
}

static struct harm measure_thinned(const struct account *account)
{
	return (struct harm){ account->facts.sum[SUM_THINNED_WEIGHT],
			      wanted_less_filtered(account) };
}

static void explain_thinned(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	u128 thinned = facts->sum[SUM_THINNED], taken = samples_less_filtered(facts);

	finding->message = g_strdup_printf(
		"the agent dropped %s of %s samples (%s) at random to stay within its budget, and "
		"scaled the others up, so totals and shares are estimates with wider intervals",
		NUMBER(thinned), NUMBER(taken), PERCENT((double)thinned / taken));
	finding->advice = "for more precision, raise the agent's cpu-budget, memory-limit or "
			  "max-rate, whichever it has reached";
}

/* They are missing only from what is selected or filtered by a label that they lack. */
static struct harm measure_unlabelled(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	const u128 *sum = facts->sum;
	bool matters = (account->selected ?: facts)->flags & TALLY_FLAG(BY_LATE_LABEL);
	double period = ((double)sum[SUM_KEPT_WEIGHT] + sum[SUM_FILTERED_WEIGHT]) /
			fmax(sum[SUM_KEPT] + sum[SUM_FILTERED], 1);

	return (struct harm){ matters ? sum[SUM_UNLABELLED] * period : 0,
			      wanted_less_filtered(account) };
}

static void explain_unlabelled(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message =
		g_strdup_printf("%s samples lack labels, because reading /proc was slow or "
				"Kubernetes had not named "
				"their pod, and a selector or filter cannot match them by those",
				NUMBER(evidence->total->facts.sum[SUM_UNLABELLED]));
	finding->advice = "select by comm or thread, which are known at once; give the agent more "
			  "CPU time; or see what its /v1/status says of Kubernetes";
}

/* A filter that rejects so many samples of a host, and keeps none, may have a mistake in it. */
#define MANY_FILTERED 100

static struct harm measure_unmatched(const struct account *account)
{
	const u128 *sum = account->facts.sum;
	bool is_unmatched = sum[SUM_FILTERED] >= MANY_FILTERED && !sum[SUM_KEPT] &&
			    sum[SUM_FILTERED] == sum[SUM_DROPPED];

	return (struct harm){ is_unmatched ? sum[SUM_FILTERED] : 0,
			      rule_samples_taken(&account->facts) };
}

static void explain_unmatched(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message = g_strdup_printf("the capture's filter matched none of %s samples",
					   NUMBER((u128)evidence->amount));
	finding->advice = "unless what it names was idle, compare the filter with the labels of a "
			  "capture that has none";
}

const struct rule unmatched_rule = { "filter_unmatched", 0,	   NEVER,
				     VERDICT_SOUND,	 OF_HOSTS, measure_unmatched,
				     explain_unmatched };

const struct rule unlabelled_rule = { "labels_missing",	 0,	   0.01,
				      VERDICT_DEGRADED,	 OF_HOSTS, measure_unlabelled,
				      explain_unlabelled };

const struct rule lost_rule = { "samples_lost", 0,	     0.01, VERDICT_DEGRADED, OF_HOSTS,
				measure_lost,	explain_lost };

const struct rule dropped_rule = { "samples_lost",   0,	       0.01,
				   VERDICT_DEGRADED, OF_HOSTS, measure_dropped,
				   explain_dropped };

const struct rule thinned_rule = { "samples_lost", 0,	     NEVER,
				   VERDICT_SOUND,  OF_HOSTS, measure_thinned,
				   explain_thinned };
