/* How long to wait after a failure: doubling, and spread so that a fleet does not retry as one. */
#pragma once

#include "tally/base/units.h"

struct backoff {
	int64_t first_ns, longest_ns;
	unsigned failures; /* in a row; set it to 0 after a success */
};

/* Counts a failure. The wait is never less than `retry_after_ns`. */
int64_t backoff_next(struct backoff *backoff, int64_t retry_after_ns);
