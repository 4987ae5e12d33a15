/* A counter summed over sources. Each is scaled by its own running time before it is added. */
#pragma once

#include "tally/audit/counter.h"

/* All zeros is the sum of nothing. Only integers are kept, so the order of adding is no matter. */
struct amount {
	u128 value;
	u128 covered_ns; /* by the sources whose value is known */
	u128 enabled_ns, running_ns;
	uint32_t hosts; /* the caller counts them */
	bool reported, opened, known, scaled;
};

void amount_add(struct amount *amount, const struct tally_facts *facts);
enum tally_counter_state amount_state(const struct amount *amount);
/* NaN where unknown, as are the rest. */
double amount_value(const struct amount *amount);
/* The mean count in a second of one host. */
double amount_rate(const struct amount *amount);
double amount_running(const struct amount *amount);
