/*
 * The kernel's own account of a host's CPU time, to hold the samples of a clock against.
 *
 * The kernel has two figures. It charges each scheduler tick to whatever runs, which periodic work
 * can mislead. It also times idleness exactly, but then takes waking up for work. The truth is
 * taken to lie between them.
 */
#pragma once

#include "tally/wire/facts.h"

struct host_time {
	bool known; /* for each window, and the event is measured on CPUs rather than in tasks */
	bool exact; /* false for version 1, which has only the ticks, with interrupts among them */
	/*
	 * Tasks ran for at least this long. Interrupts are left out, as they may hit an idle CPU.
	 */
	double least_busy_ns;
	/* No more than this was not idle, even with the time that a hypervisor took. */
	double most_busy_ns;
};

struct host_time host_time_of(const struct tally_facts *facts);
