#include "agent/uplink/backoff.h"

#include <math.h>

int64_t backoff_next(struct backoff *backoff, int64_t retry_after_ns)
{
	double doubled = ldexp((double)backoff->first_ns, (int)MIN(backoff->failures, 32));
	double ceiling = MIN(doubled, (double)backoff->longest_ns);

	backoff->failures++;
	/* Added, not compared: every agent was told the same Retry-After. */
	return retry_after_ns + (int64_t)g_random_double_range(ceiling / 2, ceiling);
}
