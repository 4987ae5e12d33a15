/*
 * Divides what was read late, as after a stall, among the windows that the read spans. Each
 * function takes one window's part out of `rest`, and leaves there what belongs to later windows.
 * `part` is that window's share of the time that `rest` covers, and 1 takes everything.
 */
#pragma once

#include "agent/perf/group.h"
#include "tally/wire/batch.h"

/* What the samples of one window tell about its part of the count. */
struct sampled_part {
	uint64_t weight; /* of those that were read, whether kept or not */
	uint64_t period; /* what a lost one would have weighed; not 0 */
	/*
	 * The event comes at no steady rate, and the kernel has counted all that it lost. Samples
	 * and losses then place the count better than time does.
	 */
	bool leads;
};

struct interval apportion_count(struct interval *rest, double part);
/* Losses go to the windows whose samples fall short. */
struct interval apportion_sampled(struct interval *rest, double part,
				  const struct sampled_part *samples);

/* Adds the times in `more` to `rest`, which takes all else from `more` as it is. */
void apportion_add_state(Tally__HostState *rest, const Tally__HostState *more);
Tally__HostState apportion_state(Tally__HostState *rest, double part);
