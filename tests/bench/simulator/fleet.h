/*
 * Made-up hosts. Each runs one service, whose programs are builds of its own of the recorded ones,
 * in a mix that differs by host and drifts with time. A batch depends on nothing but its numbers.
 */
#pragma once

#include "tests/bench/simulator/pool.h"

struct fleet {
	uint64_t hosts, services, cpus, samples, seed;
	int64_t start_ns, window_ns;
};

/*
 * One longer than the fleet's stands for several: it has all their samples, with one
 * address for each function.
 */
struct window {
	uint64_t number; /* from 0 */
	int64_t start_ns, duration_ns;
};

static inline uint64_t fleet_samples(const struct fleet *fleet, const struct window *window)
{
	return (u128)fleet->samples * window->duration_ns / fleet->window_ns;
}

/* Returns it packed, and adds what its samples weigh to `weight`. */
GBytes *fleet_batch(const struct fleet *fleet, const Pool *pool, uint64_t host,
		    const struct window *window, u128 *weight);
