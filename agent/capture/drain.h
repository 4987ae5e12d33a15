/*
 * The thread that empties the sample rings, reads the counters and decides when windows end. It
 * waits for nothing but its rings and its clock: not for the disk, the network or the worker.
 */
#pragma once

#include "agent/capture/counters.h"
#include "agent/capture/queue.h"

typedef struct Drain Drain;

/* The end of a window. The worker frees it. */
struct cut {
	uint64_t time_ns; /* samples up to this time belong to the window */
	int64_t start_unix_ns, duration_ns;
	bool last;
	Tally__HostState state;
	/*
	 * One late read can span several windows, and comes with the first of them. This is the
	 * window's part of what has been read and is in no earlier window: 1 if the read ends it.
	 */
	double part;
	bool has_totals;
	struct total totals[]; /* for each row of the plan, since the previous read */
};

/* Enables the counters. Reads `spec` only during the call, and borrows the rest. */
Drain *drain_start(const struct capture_spec *spec, const Plan *plan, const Scope *scope,
		   Counters *counters, Queue *queue);
/* Waits for the thread, which ends once it has queued the last cut. */
void drain_free(Drain *drain);

/* These are for any thread, and return at once. */
void drain_stop(Drain *drain);
void drain_cut_early(Drain *drain);
void drain_set_share(Drain *drain, double share);
/* Tells it that the queue has room again. */
void drain_wake(Drain *drain);
