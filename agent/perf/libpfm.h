/*
 * libpfm4, loaded only when it is needed. Relocating its tables takes 2 MB and 2 ms, and most
 * agents never meet a vendor's event name.
 */
#pragma once

#include <linux/perf_event.h>

/* After the kernel's header, so that the library's older copy of it is left out. */
#include <perfmon/pfmlib_perf_event.h>

#include "tally/base/error.h"

#define LIBPFM_FUNCTIONS(EACH)                                                                     \
	EACH(initialize)                                                                           \
	EACH(strerror)                                                                             \
	EACH(get_os_event_encoding)                                                                \
	EACH(get_pmu_info)                                                                         \
	EACH(get_event_info)                                                                       \
	EACH(get_event_attr_info)                                                                  \
	EACH(get_event_next)

struct libpfm {
#define LIBPFM_MEMBER(name) __typeof__(pfm_##name) *(name);
	LIBPFM_FUNCTIONS(LIBPFM_MEMBER)
};

/* The library stays loaded. The static agent has this function from agent/dist/static.c. */
bool libpfm_load(struct libpfm *library, GError **error);
