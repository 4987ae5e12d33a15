/*
 * The threads of a wall-clock capture, and what they are waiting in. It adds their waits to the
 * window, and keeps the two accounts that those are held against: the threads' lifetimes, and the
 * scheduler's figures. Times come in order. One thread.
 */
#pragma once

#include "agent/capture/window.h"
#include "agent/wallclock/sampler.h"

/* Threads past this have their time counted as dropped. */
#define WAITS_MAX_THREADS 65536

typedef struct Waits Waits;

/* All are borrowed. */
struct waits_parts {
	Window *window;
	unsigned event;
	Resolver *resolver;
	Iterator *iterator;
	size_t stack_bytes; /* that a look copies; 0 if no callers are wanted */
};

Waits *waits_new(const struct waits_parts *parts, uint64_t start_ns);
void waits_free(Waits *waits);

bool waits_has_thread(const Waits *waits, uint32_t tid);
/* Each of these three is about the record's thread, and comes before the record is applied. */
void waits_add_thread(Waits *waits, const struct record *record);
void waits_rename_thread(Waits *waits, const struct record *record);
void waits_remove_thread(Waits *waits, const struct record *record);

void waits_add_step(Waits *waits, const struct look_step *step);
/* Notes a sample of the clock, which stands for the time that a thread ran. */
void waits_add_running(Waits *waits, uint32_t tid, uint64_t weight_ns);
/* Turns the clock's reading, which must be complete, into that of the wall clock. */
void waits_end_window(Waits *waits, uint64_t end_ns, uint64_t period_ns);

/*
 * Samples of waiting threads since the start: those taken, and those that windows have been given.
 */
struct waits_progress {
	uint64_t taken, kept, dropped;
};

struct waits_progress waits_progress(const Waits *waits);
