/*
 * Keeps the sampling of a clock out of step with periodic work, by drawing its period at random
 * from close to the one that was asked for. It makes no system calls.
 */
#pragma once

#include "agent/capture/perf_row.h"

/* The period with which to open a clock whose row has a `nominal_ns`. */
uint64_t dither_first_period(const struct perf_row *row);

/*
 * The period that a task's clock is given as soon as it is open. The kernel goes on reporting the
 * first one for it, so this tells its samples from those of the tasks that inherit it.
 */
uint64_t dither_inherited_period(const struct perf_row *row);
/*
 * The period to change to for the clock of a task or a cgroup, whose `timers` have together counted
 * `counted_ns` since the last change. 0 if it is too soon.
 */
uint64_t dither_next_task_period(const struct perf_row *row, uint64_t counted_ns, unsigned timers);

/* A clock that runs on whole CPUs, whose timers were all started between two known times. */
struct dither {
	uint64_t period_ns;
	int64_t earliest_start_ns, latest_start_ns;
};

/* When to change the period for the window after this one: just after the last sample of this. */
int64_t dither_due_ns(const struct dither *dither, int64_t window_end_ns);
/* The period to change to now, or 0 if the change is better left until the next window. */
uint64_t dither_next_period(const struct dither *dither, const struct perf_row *row, int64_t now_ns,
			    int64_t window_end_ns);
/* The most progress toward a sample that a timer loses if it starts again at `now_ns`. */
uint64_t dither_progress_ns(const struct dither *dither, int64_t now_ns);
