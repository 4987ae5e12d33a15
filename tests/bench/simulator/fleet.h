/*
 * Made-up hosts. Each runs one service, whose programs are builds of its own of the recorded ones,
 * in a mix that differs by host and drifts with time. A batch depends on nothing but its numbers.
 */
#pragma once

#include "tests/bench/simulator/pool.h"

struct fleet {
	uint64_t hosts, services, cpus, samples, seed;
	int64_t start_ns, window_ns;
	bool no_tail;
};

/* `window` counts from 0. Adds what its samples weigh to `weight`. */
GBytes *fleet_upload(const struct fleet *fleet, const Pool *pool, uint64_t host, uint64_t window,
		     u128 *weight);
