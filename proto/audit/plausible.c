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
/* The longest stall whose losses one window is believed to report. */
#define MAX_STALL_NS (86400 * NS_PER_S)

enum excess { EXCESS_NONE, EXCESS_SAMPLES, EXCESS_WEIGHT };

/* A source that does not say may be the largest machine there is. Waiting takes no CPU at all. */
static double cpus_of(const struct tally_facts *facts)
{
	const u128 *sum = facts->sum;

	return sum[SUM_CAPACITY_NS] && !(facts->flags & TALLY_FLAG(WALL_CLOCK))
		       ? (double)sum[SUM_CAPACITY_NS] / sum[SUM_STATE_NS]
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

/* What a source reports of some stretch of time. */
struct claim {
	u128 duration_ns, kept, unkept, weight, scaled_weight;
};

static enum excess excess_of_claim(const struct claim *claim, double cpus, bool is_clock)
{
	double ns = (double)claim->duration_ns + SPARE_NS, cpu_ns = cpus * ns;

	if (claim->kept > fmin(cpu_ns, MOST_CPUS_READ * ns) / LEAST_NS_PER_SAMPLE ||
	    claim->unkept > cpu_ns / LEAST_NS_PER_LOSS)
		return EXCESS_SAMPLES;
	/* One sample can be scaled up far, so only the looser limit applies to scaled weights. */
	if (claim->weight > cpu_ns * (is_clock ? MOST_CLOCK_PER_NS : MOST_COUNT_PER_NS) ||
	    claim->scaled_weight > cpu_ns * MOST_COUNT_PER_NS)
		return EXCESS_WEIGHT;
	return EXCESS_NONE;
}

/*
 * Judges the whole range, and then its fullest window. Leaves the one that failed in `claim`.
 * Losses are judged only over the range, since older kernels report a whole stall's in one window.
 */
static enum excess excess_of(const struct tally_facts *facts, const char *event,
			     struct claim *claim)
{
	const u128 *sum = facts->sum;
	bool is_clock = facts->flags & TALLY_FLAG(CLOCK) || tally_event_is_clock(event);
	enum excess excess;

	*claim = (struct claim){ sum[SUM_COVERED_NS], sum[SUM_KEPT],
				 sum[SUM_LOST] + sum[SUM_DROPPED], weight_of(facts),
				 MAX(sum[SUM_KEPT_WEIGHT], sum[SUM_ESTIMATE]) };
	/* An import does not say how long it took, and a level does not grow with time. */
	if (facts->flags & TALLY_FLAG(LOSS_UNKNOWN) || sum[SUM_SNAPSHOTS])
		return EXCESS_NONE;
	excess = excess_of_claim(claim, cpus_of(facts), is_clock);
	if (excess)
		return excess;
	*claim = (struct claim){ .duration_ns = facts->high[HIGH_DURATION_NS],
				 .kept = facts->high[HIGH_KEPT],
				 .weight = facts->high[HIGH_COUNT] };
	return excess_of_claim(claim, cpus_of(facts), is_clock);
}

bool tally_facts_are_plausible(const struct tally_facts *facts, const char *event)
{
	return excess_of(facts, event, &(struct claim){ 0 }) == EXCESS_NONE;
}

bool tally_window_is_plausible(const struct tally_facts *facts, const char *event)
{
	struct tally_facts without_losses = *facts, with_stall = *facts;

	without_losses.sum[SUM_LOST] = without_losses.sum[SUM_LOST_WEIGHT] = 0;
	with_stall.sum[SUM_COVERED_NS] += MAX_STALL_NS;
	return tally_facts_are_plausible(&without_losses, event) &&
	       tally_facts_are_plausible(&with_stall, event);
}

static struct harm measure_implausible(const struct account *account)
{
	double covered_ns = fmax(account->facts.sum[SUM_COVERED_NS], 1);
	bool plausible = tally_facts_are_plausible(&account->facts, account->event);

	return (struct harm){ plausible ? 0 : covered_ns, covered_ns };
}

static void explain_implausible(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct account *worst = evidence->worst;
	struct claim claim;
	bool of_samples = excess_of(&worst->facts, worst->event, &claim) == EXCESS_SAMPLES;
	u128 weight = MAX(claim.weight, claim.scaled_weight);

	finding->message =
		g_strdup_printf("%s reports %s%s in %s, which is more than it could have measured",
				*worst->host ? worst->host : "the host",
				of_samples ? NUMBER(claim.kept + claim.unkept)
					   : tally_amount_text(worst->weight_unit, weight).text,
				of_samples ? " samples" : "",
				tally_amount_text(TALLY_UNIT_NS, claim.duration_ns).text);
	finding->advice =
		"do not trust this data; tally-agent doctor tests the counters of its host";
}

const struct rule implausible_rule = { "implausible_weight", 0,	       0,
				       VERDICT_SUSPECT,	     OF_HOSTS, measure_implausible,
				       explain_implausible };
