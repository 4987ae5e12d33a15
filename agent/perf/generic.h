/* The events that the kernel names itself (hardware, cache and software), and Tally's own. */
#pragma once

#include "agent/perf/event.h"

struct generic {
	const char *name;
	enum event_origin origin;
	uint32_t type;
	uint64_t config;
	const char *description; /* NULL for another spelling of an earlier one */
};

/* All of them, up to one with no name. */
const struct generic *generic_events(void);
/* In any letter case. NULL if there is none. */
const struct generic *generic_find(const char *name);
/* The usual name of an encoding, or NULL. */
const char *generic_name(uint32_t type, uint64_t config);
