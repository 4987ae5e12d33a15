/* The rules about sampled events, and what they share. sample_rules.c lists them in order. */
#pragma once

#include "proto/audit/findings.h"

/* As a rule's warning_share: it is always a note. */
#define NEVER INFINITY

/* Two accounts may be this far apart by chance. */
#define STANDARD_ERRORS 4
/* A hypervisor may hold a CPU up for this long, and its timer then fires once. */
#define CLOCK_PAUSE_NS (50 * NS_PER_MS)
/* The scheduler charges a task from its wake-up. That was seen to add 12 µs to two switches. */
#define SWITCH_CHARGE_NS 6000

extern const struct rule period_rule, few_rule;
extern const struct rule unexplained_rule, moving_timers_rule, unchecked_rule, throttled_rule;
extern const struct rule short_lived_rule, in_step_rule, waiting_rule;
extern const struct rule accounts_rule, wakeups_rule;
extern const struct rule running_rule, runnable_rule;
extern const struct rule lost_rule, dropped_rule, thinned_rule, unlabelled_rule, unmatched_rule;
extern const struct rule runtime_rule;
extern const struct rule stacks_rule, symbols_rule, overflow_rule, file_limits_rule;

/* The weight that a full profile would have. Idle time is no part of it. */
double rule_wanted_weight(const struct account *account);
/* For a clock: whether its excluded time has work in it as well as idleness, as under :u. */
bool rule_excludes_modes(const struct account *account);
u128 rule_samples_taken(const struct tally_facts *facts);
/* The usual period, or 0 where no sample tells it. */
double rule_mean_period(const struct tally_facts *facts);
/* For the wall clock: how far two right accounts of so much time in one state may be apart. */
double wall_clock_slack_ns(const struct tally_facts *facts, double time_ns);
