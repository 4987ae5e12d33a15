/*
 * How much of a range one run of a capture has covered, and how many of its batches are missing.
 * Pure: the caller gives the times. A hole is counted only where one is certain, so that a healthy
 * host never has any.
 */
#pragma once

#include "tally/wire/facts.h"

/* All times are by the agent's clock. */
struct run {
	int64_t first_start_ns, last_end_ns; /* over its whole life */
	int64_t window_ns;		     /* its longest */
	bool ended;			     /* cleanly */
	int64_t restart_ns;		     /* when the next run began, or 0 */
	bool abandoned;			     /* the next run does not have this capture */
	bool partial; /* some of its windows have labels that are not selected */

	/* Of the windows that came and start in the range: */
	uint64_t windows, covered_ns;
	uint64_t low_window, high_window;
	int64_t low_start_ns, high_end_ns;
};

struct run_clock {
	int64_t from_ns, to_ns;
	int64_t now_ns, expiry_ns;
	bool retired;
};

enum host_state { HOST_LIVE, HOST_SILENT, HOST_STOPPED, HOST_RETIRED, HOST_EXPIRED, HOST_STATES };

struct coverage {
	uint64_t covered_ns, missing_ns;
	uint64_t stopped_ns; /* between a clean end and the next start, so not missing */
	uint64_t batches_missing;
	bool silent; /* now, and since before the range's end */
};

/* How long after the end of one window the next is overdue. */
int64_t coverage_patience_ns(int64_t window_ns);
/* The same for the run's next window. */
int64_t run_patience_ns(const struct run *run);
void run_add_facts(struct run *run, const struct tally_facts *facts);
enum host_state run_state(const struct run *run, const struct run_clock *clock);
/* For how much of the range it really ran, given that its clock is `skew_ns` ahead. */
int64_t run_misfiled_ns(const struct run *run, const struct run_clock *clock, int64_t skew_ns);
/* Adds to `coverage`. */
void run_cover(const struct run *run, const struct run_clock *clock, struct coverage *coverage);
