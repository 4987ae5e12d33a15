#include "collector/query/counter_sum.h"

#include <math.h>

void counter_sum_add(struct counter_sum *sum, const struct tally_facts *facts)
{
	struct tally_estimate estimate = tally_estimate_of(facts);

	sum->reported = true;
	if (estimate.state == COUNTER_NOT_SUPPORTED)
		return;
	sum->opened = true;
	sum->enabled_ns += facts->sum[SUM_ENABLED_NS];
	sum->running_ns += facts->sum[SUM_RUNNING_NS];
	sum->scaled |= estimate.state != COUNTER_COUNTED;
	if (!estimate.known)
		return;
	sum->known = true;
	sum->value += estimate.scaled;
	sum->snapshots += facts->sum[SUM_SNAPSHOTS];
	sum->covered_ns += facts->sum[SUM_COVERED_NS];
}

enum tally_counter_state counter_sum_state(const struct counter_sum *sum)
{
	if (!sum->opened)
		return COUNTER_NOT_SUPPORTED;
	if (!sum->known)
		return COUNTER_NOT_COUNTED;
	return sum->scaled ? COUNTER_SCALED : COUNTER_COUNTED;
}

double counter_sum_value(const struct counter_sum *sum)
{
	return sum->known ? (double)sum->value : NAN;
}

double counter_sum_rate(const struct counter_sum *sum)
{
	return sum->covered_ns ? counter_sum_value(sum) * NS_PER_S / (double)sum->covered_ns : NAN;
}

double counter_sum_running(const struct counter_sum *sum)
{
	if (sum->running_ns < sum->enabled_ns)
		return (double)sum->running_ns / (double)sum->enabled_ns;
	return sum->known ? 1 : NAN;
}
