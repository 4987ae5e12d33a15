/*
 * Rules about captures of a command or a process. There each task has a counter of its own on each
 * CPU, which starts a whole period away from its first sample. So a task that runs for only a few
 * periods is not sampled fairly.
 */
#include <math.h>

#include "proto/audit/advice.h"
#include "proto/audit/sample_rules.h"

/* A task that outlives its period leaves half of one on average. One that leaves less was brief. */
#define BRIEF_PERIODS 0.25
#define MOSTLY_SHORT_LIVED 0.5
#define LEAST_SHORT_LIVED_PERIODS 3

/* Tasks that had about ten samples each, or three. */
#define IN_STEP_NOTE_SHARE 0.10
#define IN_STEP_WARNING_SHARE (1.0 / 3)
#define LEAST_IN_STEP_TASKS 3
#define LEAST_IN_STEP_TASKS_WARNED 10

#define WAITING_NOTE_SHARE 0.05
/* In mid-run, chance alone leaves a few periods more pending than the range took over. */
#define LEAST_WAITING_PERIODS 20

/* Where there is no sample to tell, the bound of each counter does. */
static double period_of(const struct tally_facts *facts)
{
	return rule_mean_period(facts)
		       ?: (double)facts->high[HIGH_PENDING_BOUND] /
				  MAX(facts->high[HIGH_INSTANCES], 1);
}

static struct harm measure_short_lived(const struct account *account)
{
	return (struct harm){ account->ledger.term[TERM_SHORT_LIVED], rule_wanted_weight(account) };
}

static void explain_short_lived(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	double period = period_of(facts);
	bool brief = evidence->amount < BRIEF_PERIODS * period * facts->sum[SUM_EXITED_TASKS];

	if (evidence->amount < LEAST_SHORT_LIVED_PERIODS * period ||
	    facts->sum[SUM_EXITED_TASKS] < 2 || (!brief && evidence->share < MOSTLY_SHORT_LIVED))
		finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf(
		"%s%s of the count is in no sample, as %s task%s exited before the next was due",
		facts->flags & TALLY_FLAG(EXCLUDED_UNKNOWN) ? "up to " : "",
		PERCENT(evidence->share), NUMBER(facts->sum[SUM_EXITED_TASKS]),
		facts->sum[SUM_EXITED_TASKS] == 1 ? "" : "s");
	finding->advice = advice_text(ADVICE_SHORT_LIVED);
}

/*
 * Tasks that do the same work are all sampled at the same points of it. Each can then give a
 * function one period too many or too few, and more tasks do not average that out.
 */
static struct harm measure_in_step(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double tasks = facts->sum[SUM_EXITED_SAMPLED], weight = facts->sum[SUM_KEPT_WEIGHT];
	double in_step = fmin(tasks * rule_mean_period(facts), weight);
	bool matters = tasks >= LEAST_IN_STEP_TASKS && in_step >= IN_STEP_NOTE_SHARE * weight;

	return (struct harm){ matters ? in_step : 0, weight };
}

static void explain_in_step(const struct evidence *evidence, struct tally_finding *finding)
{
	u128 tasks = evidence->total->facts.sum[SUM_EXITED_SAMPLED];

	if (tasks < LEAST_IN_STEP_TASKS_WARNED)
		finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf(
		"%s tasks exited after few samples, which come at fixed points from a task's "
		"start; if the tasks are alike, up to %s of the weight is on the wrong function",
		NUMBER(tasks), PERCENT(evidence->share));
	finding->advice = advice_text(ADVICE_SHORT_LIVED);
}

/* What live tasks counted toward their next samples, where that is much of all that they did. */
static struct harm measure_waiting(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double pending = account->ledger.term[TERM_PENDING], weight = rule_wanted_weight(account);
	bool matters = facts->flags & TALLY_FLAG(PER_TASK) &&
		       !(facts->flags & (TALLY_FLAG(GROUP_READ) | TALLY_FLAG(WALL_CLOCK))) &&
		       pending >= LEAST_WAITING_PERIODS * period_of(facts) &&
		       pending >= WAITING_NOTE_SHARE * weight;

	return (struct harm){ matters ? pending : 0, weight };
}

static void explain_waiting(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message = g_strdup_printf(
		"%s%s of the count is in no sample, as many threads each ran too little to reach "
		"their next one",
		evidence->total->facts.flags & TALLY_FLAG(EXCLUDED_UNKNOWN) ? "up to " : "",
		PERCENT(evidence->share));
	finding->advice = advice_text(ADVICE_SHORT_LIVED);
}

struct tally_doubt tally_facts_doubt(const struct tally_facts *facts)
{
	const struct account account = { .facts = *facts, .ledger = ledger_of(facts) };
	const i128 *term = account.ledger.term;

	return (struct tally_doubt){
		.unsampled = (double)(term[TERM_THROTTLED] + term[TERM_SHORT_LIVED]) +
			     measure_waiting(&account).amount,
		.misplaced = measure_in_step(&account).amount,
	};
}

const struct rule short_lived_rule = { "short_lived_tasks", 0.05,     0.20,
				       VERDICT_DEGRADED,    OF_HOSTS, measure_short_lived,
				       explain_short_lived };

const struct rule in_step_rule = { "short_lived_tasks", IN_STEP_NOTE_SHARE, IN_STEP_WARNING_SHARE,
				   VERDICT_DEGRADED,	OF_HOSTS,	    measure_in_step,
				   explain_in_step };

const struct rule waiting_rule = { "threads_unsampled", WAITING_NOTE_SHARE, 0.20,
				   VERDICT_DEGRADED,	OF_HOSTS,	    measure_waiting,
				   explain_waiting };
