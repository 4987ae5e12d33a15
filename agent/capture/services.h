/*
 * What a capture counts for each cgroup: the `cgroup-*` events, and the counters of the busiest
 * services. Each count has its cgroup's labels. The worker's; a call takes NULL for a capture that
 * has neither.
 */
#pragma once

#include "agent/capture/plan.h"
#include "agent/capture/window.h"

typedef struct Services Services;

/* NULL if the capture counts nothing for each cgroup. Borrows its arguments; `plan` gets notes. */
Services *services_open(Plan *plan, const Scope *scope, unsigned n_busiest, Window *window);
void services_free(Services *services);

/* Call it once the other readings are complete. */
void services_end_window(Services *services, int64_t duration_ns);
