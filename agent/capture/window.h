/*
 * The open window of a capture: samples go in, in order of time, and a batch comes out. Each sample
 * is tallied as exactly one of kept, dropped and excluded. It knows nothing of where samples come
 * from: perf_source.h makes them of perf's records. One thread at a time.
 */
#pragma once

#include "agent/capture/sample.h"
#include "agent/labels/labeller.h"

/* Past this a window should be ended. At half as much again, its samples are dropped. */
#define WINDOW_FULL_BYTES (16 * MIB)

typedef struct Window Window;

/* `tasks` is borrowed, and is needed only for samples. */
Window *window_new(Tasks *tasks, const struct label_options *labels);
void window_free(Window *window);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Window, window_free)

/* Gives this window and each later one a reading, whose index it returns. The text is borrowed. */
unsigned window_add_event(Window *window, const struct window_event *event);
unsigned window_n_events(const Window *window);
void window_add_sample(Window *window, const struct sample *sample);
/* Whether the capture's `include` would keep a sample of this thread. */
bool window_selects(Window *window, const struct task_id *task);

/* Sees whose each sample of one event is, and what it stands for, even if a filter rejects it. */
struct window_watcher {
	unsigned event;
	void (*see)(void *context, const struct task *task, uint64_t weight);
	void *context;
};

void window_watch(Window *window, const struct window_watcher *watcher);

/* For what single cgroups counted. See labeller_cgroup_label_set(). */
uint32_t window_cgroup_label_set(Window *window, const struct task *task);
void window_add_count(Window *window, unsigned event, const struct tally_count *count);

/* For the source to add its counts and losses to, before window_finish(). */
Tally__Reading *window_reading(Window *window, unsigned event);
bool window_is_full(const Window *window);

/* The batch, without its identity, times and state. It lives until window_next(). */
Tally__Batch *window_finish(Window *window);
void window_next(Window *window);
