/*
 * A deadline bounds one read. This bounds many: a thousand reads that each wait 30 ms, for a lock
 * or for a CPU, would hold their thread up for half a minute. It is for reads that the caller can
 * do without. They may wait for `burst_ns`, and after that for a tenth of the time. One thread.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tally/base/units.h"

#define WAIT_LIMIT_FACTOR 10
/* Reads that are quicker than this have not waited, and a large host needs thousands of them. */
#define WAIT_LIMIT_FREE_NS NS_PER_MS

struct wait_limit {
	int64_t burst_ns;
	int64_t paid_ns; /* when the time that was waited will have been earned */
};

static inline bool wait_limit_is_reached(const struct wait_limit *limit)
{
	return limit->paid_ns - tally_monotonic_ns() > WAIT_LIMIT_FACTOR * limit->burst_ns;
}

/* After a read that began at `start_ns`. */
static inline void wait_limit_charge(struct wait_limit *limit, int64_t start_ns)
{
	int64_t waited_ns = tally_monotonic_ns() - start_ns;

	if (waited_ns > WAIT_LIMIT_FREE_NS)
		limit->paid_ns = MAX(limit->paid_ns, start_ns) + WAIT_LIMIT_FACTOR * waited_ns;
}
