/* Work that a process can cause is rationed by its CPU time: waiting for a CPU costs nothing. */
#pragma once

#include <time.h>

#include "tally/units.h"

/* The calling thread's CPU time. */
static inline int64_t effort_us(void)
{
	struct timespec spent;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
	return spent.tv_sec * G_USEC_PER_SEC + spent.tv_nsec / NS_PER_US;
}
