#include "agent/control/budget.h"

#include <unistd.h>

#include "agent/capture/host.h"

#define SAVINGS_NS (60 * NS_PER_S)
/* Aiming below the budget pays a debt back, and keeps the share from swinging about it. */
#define AIM 0.8
#define STEEPEST_CUT 0.25
#define MEMORY_CUT 0.5
#define STEEPEST_RISE 1.5
#define MEMORY_CLEAR 0.9
/* A generous guess at what a kept sample costs. */
#define SAMPLE_COST_NS (100 * NS_PER_US)
/* The part of the budget below which thinning has nothing more to save. */
#define SAMPLES_PART 0.1

struct usage usage_read(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);

	return (struct usage){
		.at_ns = tally_monotonic_ns(),
		.cpus = MAX(1, cpus),
		.cpu_ns = host_agent_cpu_ns(),
		.rss_bytes = host_agent_rss_bytes(),
	};
}

/*
 * Much of the cost, such as following new processes, does not fall with the share. Where that alone
 * passes the budget, cutting on would give up the profile and save nothing.
 */
static double least_useful_share(double allowed_ns, uint64_t samples)
{
	return SAMPLES_PART * allowed_ns / ((double)MAX(samples, 1) * SAMPLE_COST_NS);
}

double budget_update(struct budget *budget, struct usage now)
{
	struct usage last = budget->last;
	double share = 1 - budget->shed;

	budget->last = now;
	if (!last.at_ns || now.at_ns <= last.at_ns)
		return share;

	double rate = budget->cpu_share * now.cpus;
	double allowed_ns = rate * (double)(now.at_ns - last.at_ns);
	double used_ns = (double)MAX(1, now.cpu_ns - last.cpu_ns);
	double savings_ns = rate * SAVINGS_NS;
	double factor = CLAMP(AIM * allowed_ns / used_ns, STEEPEST_CUT, STEEPEST_RISE);
	double least = MIN(least_useful_share(allowed_ns, now.samples), share * STEEPEST_RISE);

	budget->spent_ns = CLAMP(budget->spent_ns + used_ns - allowed_ns, 0, 2 * savings_ns);
	budget->over_memory =
		(double)now.rss_bytes >
		(double)budget->memory_bytes * (budget->over_memory ? MEMORY_CLEAR : 1);
	if (budget->over_memory)
		share *= MIN(factor, MEMORY_CUT);
	else if (budget->spent_ns > savings_ns)
		share *= MIN(factor, 1);
	else if (budget->shed > 0 && (factor > 1 || used_ns > allowed_ns))
		share *= factor;
	if (!budget->over_memory)
		share = MAX(share, least);
	share = CLAMP(share, BUDGET_LEAST_SHARE, 1);
	budget->shed = 1 - share;
	return share;
}
