/* One perf event of a capture or of a perf.data file: how it was opened, and how it is tallied. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

struct perf_row {
	const char *name;
	unsigned group;
	uint64_t flags; /* of TALLY_FLAG() */
	struct perf_event_attr attr;
	/* For a clock whose period is dithered: the one asked for, and the shortest allowed. */
	uint64_t nominal_ns, least_period_ns;
	/* Samples that are tallied as excluded. */
	bool skip_idle, skip_user, skip_kernel;
	bool uses_bts; /* its samples come from the branch trace store */
	/*
	 * The events after this one whose weights are read on its samples, as its group's members.
	 * Those with FLAG_OPENED must be in the order of the values read.
	 */
	unsigned followers;
};
