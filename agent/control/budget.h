/*
 * Keeps the agent within its CPU budget and its memory limit, by choosing what share of its samples
 * to keep. Unused CPU time is saved up for a minute, so that a burst, such as reading the symbols
 * of a large program, costs no samples.
 */
#pragma once

#include "tally/base/units.h"

/* Never nothing, so that a profile still has a shape. */
#define BUDGET_LEAST_SHARE 0.01

struct usage {
	int64_t at_ns; /* monotonic */
	int64_t cpu_ns;
	uint64_t rss_bytes;
	unsigned cpus;	  /* of the host, online */
	uint64_t samples; /* that reached it since the previous update, kept or not */
};

/* This process, now. The caller adds the samples. */
struct usage usage_read(void);

struct budget {
	double cpu_share; /* of all the host's CPUs */
	uint64_t memory_bytes;

	/* Zero at first. */
	struct usage last;
	double spent_ns; /* of what was saved up */
	double shed;	 /* 1 less the share */
	bool over_memory;
};

/* Call it every few seconds. Returns the share of samples to keep. */
double budget_update(struct budget *budget, struct usage now);
