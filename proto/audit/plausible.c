/*
 * The rule about figures that no machine could have measured. Its limits are far above anything
 * real, since a source that passes one is left out of other hosts' answers.
 */
#include "tally/audit/plausible.h"

#include <math.h>

#include "proto/audit/findings.h"

/* No CPU takes, copies and hands over a sample in less. */
#define LEAST_NS_PER_SAMPLE 500
/* Nor does one reader keep more than this many CPUs can give at that rate. */
#define MOST_CPUS_READ 16
/* Even a sample that is lost takes an interrupt. */
#define LEAST_NS_PER_LOSS 10
/* A clock cannot outrun time. The rest allows for a late read, and for samples from before it. */
#define MOST_CLOCK_PER_NS 4
/* Above the fastest counters, which are those of energy: a kilowatt is 4,295 of their units. */
#define MOST_COUNT_PER_NS 8192
/* Added to a source's time, since a brief window can hold what came just before it. */
#define SPARE_NS NS_PER_S

enum excess { EXCESS_NONE, EXCESS_SAMPLES, EXCESS_WEIGHT };

/* A source that does not say may be the largest machine there is. */
static double cpus_of(const struct tally_facts *facts)
{
	const u128 *sum = facts->sum;

	return sum[SUM_CAPACITY_NS] ? (double)sum[SUM_CAPACITY_NS] / sum[SUM_STATE_NS]
				    : TALLY_MAX_CPUS;
}

/* The most that it says of the event, in any of the ways that it can. */
static u128 weight_of(const struct tally_facts *facts)
{
	const u128 *sum = facts->sum;
	u128 taken =
		tally_facts_sampled_weight(facts) + sum[SUM_LOST_WEIGHT] + sum[SUM_DROPPED_WEIGHT];

	return MAX(taken, sum[SUM_COUNT]);
}

static enum excess excess_of(const struct tally_facts *facts, const char *event)
{
	const u128 *sum = facts->sum;
	double ns = (double)sum[SUM_COVERED_NS] + SPARE_NS, cpu_ns = cpus_of(facts) * ns;
	bool is_clock = facts->flags & TALLY_FLAG(CLOCK) || tally_event_is_clock(event);

	/* An import does not say how long it took, and a level does not grow with time. */
	if (facts->flags & TALLY_FLAG(LOSS_UNKNOWN) || sum[SUM_SNAPSHOTS])
		return EXCESS_NONE;
	if (sum[SUM_KEPT] > fmin(cpu_ns, MOST_CPUS_READ * ns) / LEAST_NS_PER_SAMPLE ||
	    sum[SUM_LOST] + sum[SUM_DROPPED] > cpu_ns / LEAST_NS_PER_LOSS)
		return EXCESS_SAMPLES;
	if (weight_of(facts) > cpu_ns * (is_clock ? MOST_CLOCK_PER_NS : MOST_COUNT_PER_NS))
		return EXCESS_WEIGHT;
	/* One sample can be scaled up far, so only the looser limit applies to scaled weights. */
	return MAX(sum[SUM_KEPT_WEIGHT], sum[SUM_ESTIMATE]) > cpu_ns * MOST_COUNT_PER_NS
		       ? EXCESS_WEIGHT
		       : EXCESS_NONE;
}

bool tally_facts_are_plausible(const struct tally_facts *facts, const char *event)
{
	return excess_of(facts, event) == EXCESS_NONE;
}

static struct harm measure_implausible(const struct account *account)
{
	double covered_ns = fmax(account->facts.sum[SUM_COVERED_NS], 1);

	return (struct harm){ excess_of(&account->facts, account->event) ? covered_ns : 0,
			      covered_ns };
}

static void explain_implausible(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *worst = evidence->worst;
	const u128 *sum = worst->facts.sum;
	bool of_samples = excess_of(&worst->facts, worst->event) == EXCESS_SAMPLES;
	u128 weight = MAX(weight_of(&worst->facts), MAX(sum[SUM_KEPT_WEIGHT], sum[SUM_ESTIMATE]));

	finding->message = g_strdup_printf(
		"%s reports %s%s in %s, which is more than it could have measured",
		*worst->host ? worst->host : "the host",
		of_samples ? NUMBER(sum[SUM_KEPT] + sum[SUM_LOST] + sum[SUM_DROPPED])
			   : tally_amount_text(worst->weight_unit, weight).text,
		of_samples ? " samples" : "",
		tally_amount_text(TALLY_UNIT_NS, sum[SUM_COVERED_NS]).text);
	finding->advice =
		"do not trust this data; tally-agent doctor tests the counters of its host";
}

const struct rule implausible_rule = { "implausible_weight", 0,	       0,
				       VERDICT_SUSPECT,	     OF_HOSTS, measure_implausible,
				       explain_implausible };
