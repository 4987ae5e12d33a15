#include "proto/audit/host_time.h"

#include <math.h>

/* An idle time of 0 is believed of a host that is this busy. Otherwise it was not recorded. */
#define FULL 0.95

struct host_time host_time_of(const struct tally_facts *facts)
{
	const u128 *sum = facts->sum;
	double capacity_ns = sum[SUM_CAPACITY_NS], idle_ns = sum[SUM_IDLE_NS];
	double ticked_ns = sum[SUM_BUSY_NS], steal_ns = sum[SUM_STEAL_NS];

	if (facts->flags & TALLY_FLAG(PER_TASK) || sum[SUM_STATE_NS] != sum[SUM_COVERED_NS] ||
	    !capacity_ns || !(ticked_ns || idle_ns))
		return (struct host_time){ 0 };

	bool exact = idle_ns || ticked_ns + steal_ns >= FULL * capacity_ns;
	double awake_ns = exact ? capacity_ns - idle_ns : ticked_ns + steal_ns;

	return (struct host_time){
		.known = true,
		.exact = exact,
		.least_busy_ns = fmax(fmin(ticked_ns, awake_ns - steal_ns) - sum[SUM_IRQ_NS], 0),
		.most_busy_ns = fmax(ticked_ns + steal_ns, awake_ns),
	};
}
