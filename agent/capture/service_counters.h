/*
 * A copy of a capture's counted groups for each of its busiest cgroups. The kernel runs a copy only
 * while its cgroup does, so each has times of its own. One thread.
 */
#pragma once

#include "agent/capture/plan.h"
#include "agent/capture/window.h"
#include "agent/cgroup/tree.h"

/* For all the copies together. Fewer services are counted if they would take more. */
#define SERVICE_COUNTERS_MAX_DESCRIPTORS 8192

typedef struct ServiceCounters ServiceCounters;

/* NULL if there are to be none, or can be none; `plan` then gets a note. Borrows its arguments. */
ServiceCounters *service_counters_new(Plan *plan, const Scope *scope, unsigned n_busiest);
/* Takes NULL. */
void service_counters_free(ServiceCounters *counters);

typedef uint32_t (*cgroup_labeller)(void *context, const struct cgroup *cgroup);

/* Adds to the window what each copy has counted since the last call. */
void service_counters_read(ServiceCounters *counters, Window *window, cgroup_labeller label_set_of,
			   void *context);
/* Moves the copies to the busiest cgroups. `cpu_ns` has each one's CPU time in the last window. */
void service_counters_choose(ServiceCounters *counters, const GPtrArray *cgroups,
			     const uint64_t *cpu_ns);
