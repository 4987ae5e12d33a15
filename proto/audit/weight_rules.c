/* Rules about the weights of samples: whether they are possible, and how much they can tell. */
#include <math.h>

#include "proto/audit/advice.h"
#include "proto/audit/sample_rules.h"

/* No counter advances faster: sixteen a cycle at 8 GHz. */
#define MOST_PER_NS 128
/* Weights are too uneven when they are worth under a quarter of their number, and this few. */
#define UNEVEN_FACTOR 4
#define UNEVEN_MOST_WORTH 30
#define ENOUGH_SAMPLES 100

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
	const char *unit = evidence->worst->weight_unit;
	bool thinned = facts->sum[SUM_ESTIMATED_WEIGHT] && !weight_is_impossible(facts);

	/*
	 * A late timer's sample is due the periods that it missed, and a scaled one those dropped.
	 */
	if (thinned || (!weight_is_impossible(facts) && !(facts->flags & TALLY_FLAG(FREQUENCY))))
		finding->verdict = VERDICT_SOUND;
	if (weight_is_impossible(facts))
		finding->message =
			g_strdup_printf("one sample weighs %s, which no counter reaches in %.3g s",
					tally_amount_text(unit, facts->high[HIGH_PERIOD]).text,
					(double)facts->sum[SUM_COVERED_NS] / NS_PER_S);
	else
		finding->message = g_strdup_printf(
			"periods run from %s to %s: the heaviest sample carries %s of the weight, "
			"and all %s are worth %.0f",
			tally_amount_text(unit, facts->low[LOW_PERIOD]).text,
			tally_amount_text(unit, facts->high[HIGH_PERIOD]).text,
			PERCENT((double)facts->high[HIGH_PERIOD] / facts->sum[SUM_KEPT_WEIGHT]),
			NUMBER(facts->sum[SUM_KEPT]), samples_worth(facts));
	if (thinned)
		finding->advice = "the agent thinned its samples at a changing rate: raise its "
				  "cpu-budget, or sample less often";
	else if (facts->flags & TALLY_FLAG(FREQUENCY))
		finding->advice = advice_text(ADVICE_FIXED_PERIOD);
	else
		finding->advice = "the timer was held up, as on a paused or overloaded virtual "
				  "machine: measure again, for longer";
}

static struct harm measure_few(const struct account *account)
{
	return (struct harm){ account->estimate.state <= COUNTER_SCALED, 1 };
}

static void explain_few(const struct evidence *evidence, struct tally_finding *finding)
{
	const TallyAudit *audit = evidence->audit;
	bool is_shown = audit->has_shown && evidence->total->event == audit->profiled;
	u128 kept = is_shown ? audit->shown_samples : evidence->total->facts.sum[SUM_KEPT];

	if (kept >= ENOUGH_SAMPLES)
		return;
	finding->share = NAN;
	g_clear_pointer(&finding->hosts, g_strfreev);
	finding->n_hosts = 0;
	/* The 95% interval of a share near one half. */
	finding->message =
		kept ? g_strdup_printf("with %s sample%s, a share may be off by %.0f points",
				       NUMBER(kept), kept == 1 ? "" : "s", 100 * 0.98 / sqrt(kept))
		     : g_strdup("no sample was kept");
	finding->advice = "measure for longer, or sample more often";
}

const struct rule period_rule = { "period_unstable", 0,	       0.10,
				  VERDICT_SUSPECT,   OF_HOSTS, measure_period,
				  explain_period };

const struct rule few_rule = { "few_samples", 0,	   NEVER,      VERDICT_SOUND,
			       OF_SELECTION,  measure_few, explain_few };
