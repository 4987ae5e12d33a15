/* The [metric NAME] sections of the config. Once it is read they are read-only, for any thread. */
#pragma once

#include "tally/base/selector.h"
#include "tally/profile/lens.h"

#define MAX_METRIC_RULES 50
#define MAX_RULE_LABELS 4
#define RULE_LABEL "rule"

struct metric_rule {
	char *name;
	char *event, *match, *group, *focus, *ignore, *by; /* as written; NULL if absent */

	TallySelector *selector;
	TallyLens *lens;
	GStrv labels; /* those of `by` */
};

/* An array of struct metric_rule *, which owns them. */
GPtrArray *metric_rules_new(void);
/* Takes one key of a section, which is as written: "metric zlib". */
bool metric_rules_set(GPtrArray *rules, const char *section, const char *key, const char *value,
		      GError **error);
