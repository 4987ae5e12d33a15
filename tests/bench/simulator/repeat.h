/*
 * A batch that is made once and sent for many windows. Making one costs more than ingesting it, so
 * a large fleet could not otherwise share a machine with its collector.
 */
#pragma once

#include "tests/bench/simulator/fleet.h"

struct repeat {
	GBytes *frame; /* the batch, compressed */
	size_t size;   /* before that */
	u128 weight;
};

struct repeat repeat_make(const struct fleet *fleet, const Pool *pool, uint64_t host,
			  const struct window *window);
/* The same samples, as the batch of `window`. */
GBytes *repeat_upload(const struct repeat *repeat, const struct window *window);
