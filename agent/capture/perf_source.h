/*
 * Turns perf's records into a window's samples, losses and throttles. It touches no descriptor, so
 * it serves live rings and perf.data alike. Records come in order of time. One thread at a time.
 */
#pragma once

#include "agent/capture/perf_row.h"
#include "agent/capture/window.h"

typedef struct PerfSource PerfSource;

/*
 * Adds an event for each row to `window`, which must have none yet. Borrows all its arguments until
 * it is freed. `resolver` and `tasks` are needed only for records.
 */
PerfSource *perf_source_new(const struct perf_row *rows, size_t n_rows, Window *window,
			    Resolver *resolver, Tasks *tasks);
void perf_source_free(PerfSource *source);

/* Whether a sample is of time that was not asked for, such as a CPU's idle time. */
bool perf_source_excludes(const struct perf_row *event, const struct record *record);

/* The period of the event's samples and losses from here on, in place of its row's. */
void perf_source_set_period(PerfSource *source, unsigned event, uint64_t period);
/* A SAMPLE, LOST, LOST_SAMPLES, THROTTLE or UNTHROTTLE record of that event. */
void perf_source_add(PerfSource *source, unsigned event, const struct record *record);
/* A sample that thinning kept, with that chance. It stands for those that were shed as well. */
void perf_source_add_thinned(PerfSource *source, unsigned event, const struct record *sample,
			     double chance);
/* A sample that was given up to stay within a budget. */
void perf_source_shed(PerfSource *source, unsigned event, const struct record *sample);
/* A record about tasks, mappings, cgroups or kernel symbols, or a LOST record of those. */
void perf_source_apply(PerfSource *source, const struct record *record);
/*
 * The event's PERF_FORMAT_LOST since it was opened. LOST records tell of the same failures, so the
 * larger of the two totals is used. Event `n_rows` is the one that writes records about tasks.
 */
void perf_source_set_lost(PerfSource *source, unsigned event, uint64_t total);

/* The longest period that the event has had, in this window or before. */
uint64_t perf_source_longest_period(const PerfSource *source, unsigned event);
/* What the open window's samples weighed as they were taken, whether they were kept or not. */
uint64_t perf_source_seen_weight(const PerfSource *source, unsigned event);
/* What so many lost samples of the open window would have weighed. */
uint64_t perf_source_weigh_lost(const PerfSource *source, unsigned event, uint64_t lost);
/* Adds the window's losses and throttles to its readings. Call it before window_finish(). */
void perf_source_end_window(PerfSource *source);
/* Call before that with the window's end on the records' clock, to time throttles that go on. */
void perf_source_pass_time(PerfSource *source, uint64_t now_ns);
