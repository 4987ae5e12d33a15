/* Work that a process can cause is rationed by its CPU time: waiting for a CPU costs nothing. */
#pragma once

#include <time.h>

#include "tally/base/units.h"

/* What does not fit a cache would be read again for ever. That gets 1% of a core, after a burst. */
#define RATION_FACTOR 100
#define RATION_BURST_US (G_USEC_PER_SEC / 2)

struct ration {
	int64_t paid_us; /* when the time that was spent will have been earned */
};

/* The calling thread's CPU time. */
static inline int64_t effort_us(void)
{
	struct timespec spent;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
	return spent.tv_sec * G_USEC_PER_SEC + spent.tv_nsec / NS_PER_US;
}

static inline bool ration_is_spent(const struct ration *ration)
{
	return ration->paid_us - g_get_monotonic_time() > RATION_FACTOR * RATION_BURST_US;
}

static inline void ration_charge(struct ration *ration, int64_t spent_us)
{
	ration->paid_us = MAX(ration->paid_us, g_get_monotonic_time()) + RATION_FACTOR * spent_us;
}
