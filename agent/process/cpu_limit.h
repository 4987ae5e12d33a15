/* Limits work that a process can cause by its CPU time, so that waiting for a CPU costs nothing. */
#pragma once

#include <time.h>

#include "tally/base/thread.h"
#include "tally/base/units.h"

/* What does not fit a cache would be read again for ever. That gets 1% of a core, after a burst. */
#define CPU_LIMIT_FACTOR 100
#define CPU_LIMIT_BURST_US (G_USEC_PER_SEC / 2)

struct cpu_limit {
	int64_t paid_us; /* when the time that was spent will have been earned */
};

static inline int64_t thread_cpu_us(void)
{
	return tally_thread_cpu_ns() / NS_PER_US;
}

static inline bool cpu_limit_is_reached(const struct cpu_limit *limit)
{
	return limit->paid_us - g_get_monotonic_time() > CPU_LIMIT_FACTOR * CPU_LIMIT_BURST_US;
}

static inline void cpu_limit_charge(struct cpu_limit *limit, int64_t spent_us)
{
	limit->paid_us = MAX(limit->paid_us, g_get_monotonic_time()) + CPU_LIMIT_FACTOR * spent_us;
}
