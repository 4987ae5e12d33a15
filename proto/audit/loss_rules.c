/* Rules about samples that were taken, and then lost by the kernel or dropped by Tally. */
#include <math.h>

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

	return (struct harm){ amount, rule_wanted_weight(account) - (weight - amount) };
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
		NUMBER(rule_samples_taken(facts)), PERCENT(evidence->share), cause);
}

const struct rule lost_rule = { "samples_lost", 0,	     0.01, VERDICT_DEGRADED,
				measure_lost,	explain_lost };

const struct rule dropped_rule = { "samples_lost", 0, 0.01, VERDICT_DEGRADED, measure_dropped,
				   explain_dropped };
