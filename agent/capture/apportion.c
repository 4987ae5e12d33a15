#include "agent/capture/apportion.h"

static const size_t state_times[] = {
	offsetof(Tally__HostState, busy_ns),	  offsetof(Tally__HostState, idle_ns),
	offsetof(Tally__HostState, steal_ns),	  offsetof(Tally__HostState, irq_ns),
	offsetof(Tally__HostState, agent_cpu_ns), offsetof(Tally__HostState, context_switches),
};

#define STATE_TIME(state, i) G_STRUCT_MEMBER(uint64_t, state, state_times[i])

static uint64_t part_of(uint64_t whole, double part)
{
	return part < 1 ? (uint64_t)((long double)whole * part) : whole;
}

static uint64_t take(uint64_t *rest, uint64_t amount)
{
	amount = MIN(amount, *rest);
	*rest -= amount;
	return amount;
}

/* The count for which samples were due. */
static uint64_t unthrottled(const struct interval *interval)
{
	return interval->count - interval->throttled;
}

/*
 * `count` is out of the unthrottled count. The times are divided so that no part runs for longer
 * than it is enabled.
 */
static struct interval take_interval(struct interval *rest, double part, uint64_t count,
				     uint64_t lost)
{
	uint64_t waiting_ns = rest->enabled_ns - rest->running_ns;
	uint64_t throttled = part_of(rest->throttled, part);

	count = MIN(count, unthrottled(rest)) + throttled;

	struct interval taken = {
		.throttled = take(&rest->throttled, throttled),
		.estimate = count < rest->count ? (u128)rest->estimate * count / rest->count
			    : count		? rest->estimate
						: 0,
		.running_ns = take(&rest->running_ns, part_of(rest->running_ns, part)),
		.unscheduled_ns = take(&rest->unscheduled_ns, part_of(rest->unscheduled_ns, part)),
	};

	taken.enabled_ns = take(&rest->enabled_ns, taken.running_ns + part_of(waiting_ns, part));
	taken.estimate = take(&rest->estimate, taken.estimate);
	taken.count = take(&rest->count, count);
	taken.lost = take(&rest->lost, lost);
	return taken;
}

struct interval apportion_count(struct interval *rest, double part)
{
	return take_interval(rest, part, part_of(unthrottled(rest), part),
			     part_of(rest->lost, part));
}

struct interval apportion_sampled(struct interval *rest, double part,
				  const struct sampled_part *samples)
{
	if (part >= 1)
		return apportion_count(rest, part);

	uint64_t by_time = MAX(part_of(unthrottled(rest), part), samples->weight);
	uint64_t missing = by_time - samples->weight, period = samples->period;
	uint64_t lost = MIN(missing / period + (missing % period > period / 2), rest->lost);
	uint64_t explained = samples->weight + lost * period;

	/* What rounding to whole samples leaves over stays in the rest, and so does not pile up. */
	return take_interval(rest, part,
			     samples->leads || explained + period > by_time ? explained : by_time,
			     lost);
}

void apportion_add_state(Tally__HostState *rest, const Tally__HostState *more)
{
	Tally__HostState sum = *more;

	for (size_t i = 0; i < G_N_ELEMENTS(state_times); i++)
		STATE_TIME(&sum, i) += STATE_TIME(rest, i);
	*rest = sum;
}

Tally__HostState apportion_state(Tally__HostState *rest, double part)
{
	Tally__HostState taken = *rest;

	for (size_t i = 0; i < G_N_ELEMENTS(state_times); i++)
		STATE_TIME(&taken, i) =
			take(&STATE_TIME(rest, i), part_of(STATE_TIME(rest, i), part));
	return taken;
}
