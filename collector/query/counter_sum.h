/* A counter summed over sources. Each is scaled by its own running time before it is added. */
#pragma once

#include "tally/audit/counter.h"

/* All zeros is the sum of nothing. Only integers are kept, so order does not matter. */
struct counter_sum {
	u128 value;
	u128 level; /* for a level, its average in the fixed point of levels.h. The caller adds to
		       it */
	u128 covered_ns; /* by the sources whose value is known */
	u128 snapshots;
	u128 enabled_ns, running_ns;
	uint32_t hosts; /* the caller counts them */
	bool reported, opened, known, scaled;
};

void counter_sum_add(struct counter_sum *sum, const struct tally_facts *facts);
enum tally_counter_state counter_sum_state(const struct counter_sum *sum);
/* These three are NaN where unknown. */
double counter_sum_value(const struct counter_sum *sum);
/* The mean count in a second of one host. */
double counter_sum_rate(const struct counter_sum *sum);
double counter_sum_running(const struct counter_sum *sum);
