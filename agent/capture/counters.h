/*
 * Every descriptor of a capture: each group of the plan at each place of the scope, and the rings
 * that they write to. One thread at a time.
 */
#pragma once

#include "agent/capture/plan.h"
#include "agent/capture/rings.h"
#include "agent/perf/group.h"

typedef struct Counters Counters;

/* One event, at all its places, since the totals were last taken. */
struct total {
	struct interval sum;
	unsigned instances;
	unsigned active_cpus;	/* on which it has counted anything since it was opened there */
	unsigned closed_cpus;	/* the same, but which have gone offline */
	uint64_t restart_bound; /* the most progress that its timers lost by starting again */
};

/* Opens everything, disabled. Borrows `plan`, which gets notes, and `scope`. */
Counters *counters_open(Plan *plan, Scope *scope, unsigned ring_pages, GError **error);
void counters_free(Counters *counters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counters, counters_free)

Rings *counters_sample_rings(const Counters *counters);
Rings *counters_sideband_rings(const Counters *counters);

/* Lends each sampled event to `walkers`, now and as CPUs come and go. */
void counters_set_walkers(Counters *counters, Walkers *walkers);

/* A command's events wait for its exec instead. */
void counters_enable(Counters *counters);
void counters_disable(Counters *counters);

/* Call it about once a second. It follows CPUs that come and go, and re-arms pinned groups. */
void counters_tend(Counters *counters);

/* What an event has counted since it was opened, as of the latest read. */
struct progress {
	uint64_t count;
	unsigned instances; /* that have counted anything */
};

struct progress counters_progress(const Counters *counters, unsigned event);
/*
 * Starts a clock's timers again with this period. Tasks that inherited the clock keep the period
 * that they have, and those that inherit it later get this one.
 */
void counters_set_period(Counters *counters, unsigned event, uint64_t period_ns);
/* Says that each of its timers lost up to so much progress by that. */
void counters_note_restart(Counters *counters, unsigned event, uint64_t progress_ns);
/* Reads every group, and gives a total for each row of the plan, the dummy's included. */
void counters_take(Counters *counters, struct total *totals);
