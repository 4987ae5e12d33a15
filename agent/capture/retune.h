/*
 * Changes the periods of a capture's dithered clocks, when dither.h says so. Drain thread only.
 */
#pragma once

#include "agent/capture/counters.h"
#include "agent/capture/merge.h"

typedef struct Retune Retune;

/* Call it right after enabling the counters, which began at `enabled_ns`. Borrows its arguments. */
Retune *retune_new(const Plan *plan, const Scope *scope, Counters *counters, Merge *merge,
		   int64_t enabled_ns);
void retune_free(Retune *retune);

/* Gives each clock one turn to change before a window that ends then. INT64_MAX for none. */
void retune_begin_window(Retune *retune, int64_t window_end_ns);
/* When retune_run() next has something to do, or INT64_MAX. */
int64_t retune_due_ns(const Retune *retune);
void retune_run(Retune *retune, int64_t now_ns);
