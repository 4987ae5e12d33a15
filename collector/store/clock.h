/*
 * Decides whether expiry may believe the system clock. Pure: the caller reads the clocks.
 *
 * Expiry cannot be undone, so a clock that has jumped is believed only after it has kept its new
 * time for a day. That day is the hold. A long time switched off looks the same as a jump.
 */
#pragma once

#include "collector/store/store.h"

#define CLOCK_HOLD_NS (NS_PER_S * 24 * 3600)

struct clock_guard {
	int64_t trusted_ns;   /* the last time believed, plus the running time since */
	int64_t pending_ns;   /* during a hold: the time jumped to, plus the running time since */
	int64_t hold_left_ns; /* 0 if there is no hold */
};

/* The largest difference from the expected time that does not count as a jump. */
int64_t clock_tolerance_ns(int64_t retention_ns);

/* Takes a reading of the system clock, `elapsed_ns` of running time after the last. */
struct store_clock clock_guard_step(struct clock_guard *guard, int64_t now_ns, int64_t elapsed_ns,
				    int64_t tolerance_ns);
