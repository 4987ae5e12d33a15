/* The counters of one rule, of which there are never more than a limit. Any thread. */
#pragma once

#include "collector/metrics/rule.h"

#define WEIGHT_METRIC "tally_profile_weight_total"
/* Later ones share one more, in which every label of `by` is "[other]". */
#define MAX_RULE_SERIES 500

typedef struct RuleSeries RuleSeries;

/* The rule must outlive it. */
RuleSeries *rule_series_new(const struct metric_rule *rule);
void rule_series_free(RuleSeries *series);

/* `values` has one for each of the rule's labels. */
void rule_series_add(RuleSeries *series, const char *const *values, u128 weight);

/* Appends a line of WEIGHT_METRIC for each. */
void rule_series_write(RuleSeries *series, GString *out);
/* The weight that found no room for a series of its own. */
u128 rule_series_overflow(RuleSeries *series);
