/*
 * The event `wall-clock`. Threads that are running are sampled by a CPU clock, like any event's.
 * This adds the threads that are not, from looks at the capture's scope. Unless it says otherwise,
 * a call is the worker's, and takes NULL for a capture that lacks the event.
 */
#pragma once

#include "agent/capture/drain.h"
#include "agent/capture/waits.h"

typedef struct WallClock WallClock;

/* For a plan that samples the event. Borrows its arguments. `walkers` may be NULL. */
WallClock *wall_clock_open(const struct capture_spec *spec, const Plan *plan, const Scope *scope,
			   Walkers *walkers, GError **error);
/* Call it before `drain` is freed. */
void wall_clock_free(WallClock *wall);

/* Call it as the drain starts, before the worker does. */
void wall_clock_start(WallClock *wall, Window *window, Resolver *resolver, Drain *drain);
/* From any thread: looks less often, so as to take about this share of the samples. */
void wall_clock_set_share(WallClock *wall, double share);

/* The next step of a look, if it is no later than `limit_ns`. Give it to wall_clock_add_step(). */
const struct look_step *wall_clock_next_step(WallClock *wall, uint64_t limit_ns);
void wall_clock_add_step(WallClock *wall, const struct look_step *step);
/* Follows threads' starts and ends. It must have each record before the resolver and the tasks. */
void wall_clock_apply(WallClock *wall, const struct record *record);
/* Notes a sample of any event, whether or not it is kept. */
void wall_clock_see_sample(WallClock *wall, unsigned event, const struct record *sample);
/* After perf_source_end_window(). */
void wall_clock_end_window(WallClock *wall, const struct cut *cut);

struct waits_progress wall_clock_progress(const WallClock *wall);
