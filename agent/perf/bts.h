/*
 * Intel's branch trace store, which the kernel uses in place of a counter for branches that are
 * sampled at period 1. It differs from other sampling in these ways:
 *
 * - It has only the branches that were taken, and the event's own count stays 0.
 * - The kernel writes all that the store holds as one burst of samples. A burst that does not fit
 *   in the ring is lost whole, and counts as one loss.
 * - Only the address is the branch's own. The task, the time and any stack are those of the moment
 *   of writing, and the mode is always given as the kernel's.
 */
#pragma once

#include "agent/perf/descriptor.h"

#define BTS_MOST_RECORDS 2730 /* 64 KiB of 24 bytes each */
#define BTS_USUAL_BURST 2560  /* the CPU interrupts when a sixteenth of the store is left */

/* Whether Intel's driver would give the event to the store. */
bool bts_is_asked_for(const struct perf_event_attr *attr);
/* Whether this open event went to the store. */
bool bts_has_event(const struct perf_event_attr *attr, int fd);
/* Whether this host's driver gives the event to the store, or else refuses it for that reason. */
bool bts_claims(const struct perf_event_attr *attr);
