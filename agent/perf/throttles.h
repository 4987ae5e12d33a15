/*
 * The throttles of one sampled event, timed from its records. One thread at a time.
 *
 * The kernel throttles an event that overflows too often between two scheduler ticks, and lets it
 * go on at the next tick. An idle CPU has no ticks, so there a clock is throttled after a while
 * whatever its rate, until there is work again. That hides only idle time, and is kept apart.
 */
#pragma once

#include <glib.h>

#include "agent/perf/record.h"

typedef struct Throttles Throttles;

struct throttle_totals {
	uint64_t count, duration_ns; /* of those that hid work */
	uint64_t idle_ns;	     /* the duration of the others */
};

Throttles *throttles_new(void);
void throttles_free(Throttles *throttles);

/* Takes a THROTTLE or an UNTHROTTLE record. */
void throttles_add(Throttles *throttles, const struct record *record);
/* Call for each sample. The one that sets a throttle off comes just after its THROTTLE record. */
void throttles_see_sample(Throttles *throttles, int32_t cpu, bool idle);
/* Times the throttles that have not ended up to `now_ns`, which is on the records' clock. */
void throttles_advance(Throttles *throttles, uint64_t now_ns);
/* The totals since the last call. */
struct throttle_totals throttles_take(Throttles *throttles);
