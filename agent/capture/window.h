/*
 * The open window of a capture: records go in, in order of time, and a batch comes out. Each sample
 * is tallied as exactly one of kept, dropped and excluded. It touches no descriptor, so it serves
 * live rings and perf.data alike. One thread at a time.
 */
#pragma once

#include "agent/process/resolver.h"
#include "tally/base/selector.h"

/* Past this a window should be ended. At half as much again, its samples are dropped. */
#define WINDOW_FULL_BYTES (16 * MIB)

typedef struct Window Window;

struct window_event {
	const char *name;
	unsigned group;
	uint64_t flags;
	struct perf_event_attr attr;
	/* Samples that are tallied as excluded. */
	bool skip_idle, skip_user, skip_kernel;
	/* The events after this one whose weights are read on its samples, as its group's members.
	 * Those with FLAG_OPENED must be in the order of the values read. */
	unsigned followers;
};

/* Borrows all its arguments until it is freed. `resolver` is needed only for records, and `include`
 * is as in a capture_spec. */
Window *window_new(const struct window_event *events, size_t n_events, Resolver *resolver,
		   const TallySelector *const *include);
void window_free(Window *window);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Window, window_free)

/* A SAMPLE, LOST, LOST_SAMPLES, THROTTLE or UNTHROTTLE record of that event. */
void window_add(Window *window, unsigned event, const struct record *record);
/* A sample that was given up to stay within a budget. */
void window_shed(Window *window, unsigned event, const struct record *sample);
/* A record about tasks, mappings, cgroups or kernel symbols, or a LOST record of those. */
void window_apply(Window *window, const struct record *record);
/* The event's PERF_FORMAT_LOST since it was opened. LOST records tell of the same failures, so the
 * larger of the two totals is used. Event `n_events` is the source of window_apply()'s records. */
void window_set_lost(Window *window, unsigned event, uint64_t total);

/* For the caller to add the counter's facts to, before window_finish(). */
Tally__Reading *window_reading(Window *window, unsigned event);
/* The longest period that the event has had, in this window or before. */
uint64_t window_longest_period(const Window *window, unsigned event);
bool window_is_full(const Window *window);

/* The batch, without its identity, times and state. It lives until window_next(). */
Tally__Batch *window_finish(Window *window);
void window_next(Window *window);
