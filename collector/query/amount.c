#include "collector/query/amount.h"

#include <math.h>

void amount_add(struct amount *amount, const struct tally_facts *facts)
{
	struct tally_estimate estimate = tally_estimate_of(facts);

	amount->reported = true;
	if (estimate.state == COUNTER_NOT_SUPPORTED)
		return;
	amount->opened = true;
	amount->enabled_ns += facts->sum[SUM_ENABLED_NS];
	amount->running_ns += facts->sum[SUM_RUNNING_NS];
	amount->scaled |= estimate.state != COUNTER_COUNTED;
	if (!estimate.known)
		return;
	amount->known = true;
	amount->value += estimate.scaled;
	amount->covered_ns += facts->sum[SUM_COVERED_NS];
}

enum tally_counter_state amount_state(const struct amount *amount)
{
	if (!amount->opened)
		return COUNTER_NOT_SUPPORTED;
	if (!amount->known)
		return COUNTER_NOT_COUNTED;
	return amount->scaled ? COUNTER_SCALED : COUNTER_COUNTED;
}

double amount_value(const struct amount *amount)
{
	return amount->known ? (double)amount->value : NAN;
}

double amount_rate(const struct amount *amount)
{
	return amount->covered_ns ? amount_value(amount) * NS_PER_S / (double)amount->covered_ns
				  : NAN;
}

double amount_running(const struct amount *amount)
{
	if (amount->running_ns < amount->enabled_ns)
		return (double)amount->running_ns / (double)amount->enabled_ns;
	return amount->known ? 1 : NAN;
}
