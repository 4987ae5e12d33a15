#include "proto/audit/sample_rules.h"

#include "tally/wire/event.h"

const struct rule *const sample_rules[] = {
	&period_rule,	  &unexplained_rule,   &accounts_rule,	&running_rule,
	&runnable_rule,	  &lost_rule,	       &dropped_rule,	&thinned_rule,
	&throttled_rule,  &short_lived_rule,   &in_step_rule,	&waiting_rule,
	&unlabelled_rule, &stacks_rule,	       &runtime_rule,	&symbols_rule,
	&overflow_rule,	  &file_limits_rule,   &few_rule,	&unchecked_rule,
	&wakeups_rule,	  &moving_timers_rule, &unmatched_rule, NULL,
};

double rule_wanted_weight(const struct account *account)
{
	double weight = 0;

	for (int term = 0; term < LEDGER_TERMS; term++)
		if (term != TERM_EXCLUDED && account->ledger.term[term] > 0)
			weight += account->ledger.term[term];
	return weight;
}

/* Only modes are kept in a clock's name. A vendor's may follow a dot. */
bool rule_excludes_modes(const struct account *account)
{
	return strpbrk(tally_event_split(account->event).name, ":.");
}

u128 rule_samples_taken(const struct tally_facts *facts)
{
	return facts->sum[SUM_KEPT] + facts->sum[SUM_LOST] + facts->sum[SUM_DROPPED];
}

double rule_mean_period(const struct tally_facts *facts)
{
	double samples = facts->sum[SUM_KEPT] + facts->sum[SUM_EXCLUDED];
	u128 weight = tally_facts_sampled_weight(facts) + facts->sum[SUM_EXCLUDED_WEIGHT];

	return samples ? weight / samples : 0;
}
