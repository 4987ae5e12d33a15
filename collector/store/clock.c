#include "collector/store/clock.h"

#define LEAST_TOLERANCE_NS (60 * NS_PER_S)
/* Long enough for a reboot or a repair, and shorter than single windows are kept. */
#define MOST_TOLERANCE_NS (NS_PER_S * 3 * 3600)
/* Longer between two readings, and the process or its virtual machine was paused, not running. */
#define LONGEST_STEP_NS (NS_PER_S * 3600)

int64_t clock_tolerance_ns(int64_t retention_ns)
{
	return CLAMP(retention_ns / 10, LEAST_TOLERANCE_NS, MOST_TOLERANCE_NS);
}

struct store_clock clock_guard_step(struct clock_guard *guard, int64_t now_ns, int64_t elapsed_ns,
				    int64_t tolerance_ns)
{
	elapsed_ns = MIN(elapsed_ns, LONGEST_STEP_NS);
	guard->trusted_ns += elapsed_ns;
	if (ABS(now_ns - guard->trusted_ns) <= tolerance_ns) {
		*guard = (struct clock_guard){ now_ns };
	} else if (!guard->hold_left_ns) {
		guard->pending_ns = now_ns;
		guard->hold_left_ns = CLOCK_HOLD_NS;
	} else if (guard->hold_left_ns > elapsed_ns) {
		guard->pending_ns += elapsed_ns;
		guard->hold_left_ns -= elapsed_ns;
	} else {
		/*
		 * Only the jump that began the hold has stood for a day; a later one gets a hold of
		 * its own. So a machine that is off every night still expires its data.
		 */
		*guard = (struct clock_guard){ MIN(now_ns, guard->pending_ns + elapsed_ns) };
	}
	return (struct store_clock){ now_ns, MIN(now_ns, guard->trusted_ns),
				     guard->hold_left_ns > 0 };
}
