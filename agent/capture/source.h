/*
 * Where a worker's samples come from. A source adds its events to a window as it is made, and then
 * its samples. It also decides when each window ends. Only the worker's thread calls it.
 */
#pragma once

#include "agent/capture/waits.h"

struct window_end {
	int64_t start_unix_ns, duration_ns;
	bool last;
	Tally__HostState state;
};

struct source {
	/*
	 * Waits for samples, and adds them to the window. If the window ends there, it completes
	 * the readings, fills in `end` and returns true.
	 */
	bool (*fill)(struct source *source, struct window_end *end);
	/* Asks it to end the window soon, because that is full. */
	void (*end_early)(struct source *source);
	/*
	 * The samples that it knows to be lost since the start. Readings tell only as a window
	 * ends.
	 */
	uint64_t lost;
	struct waits_progress waits;
};
