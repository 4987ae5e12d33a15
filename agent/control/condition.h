/* What a trigger waits for, such as "cpu > 80%" or "cgroup-memory > 2G". */
#pragma once

#include "agent/cgroup/accounts.h"
#include "tally/base/error.h"

struct condition {
	bool of_cgroup; /* else it is about the busy share of the host */
	enum account account;
	bool is_below;
	double threshold; /* bytes for memory, and otherwise seconds a second */
};

bool condition_parse(const char *text, struct condition *condition, GError **error);
bool condition_holds(const struct condition *condition, double value);
/* With the value that was measured: "cpu > 80%, at 97%". */
char *condition_describe(const struct condition *condition, double value);
