/*
 * Records about tasks and mappings. A thread of its own reads them as they come and shows them to
 * the resolver and the lookahead, which read what they need while the process lives. The records
 * are then held until the worker has reached their time.
 */
#pragma once

#include "agent/capture/rings.h"
#include "agent/labels/lookahead.h"
#include "agent/stacks/resolver.h"

typedef struct Sideband Sideband;

/* Borrows its arguments. `drain` is woken when many records are being held. */
Sideband *sideband_start(Rings *rings, const struct perf_event_attr *attr, Resolver *resolver,
			 Lookahead *lookahead, Rings *drain);
void sideband_free(Sideband *sideband);

/* The worker's. Takes in all that has been written so far, and may wait for the disk. */
void sideband_catch_up(Sideband *sideband);
/* The earliest record taken in, if it is no later than `limit_ns`. Borrowed until the next call. */
const struct record *sideband_next(Sideband *sideband, uint64_t limit_ns);
