/* What fleet captures have stored, which may differ from what they asked for. */
#pragma once

#include "collector/fleet/plan.h"

struct capture_result {
	int64_t from_ns, to_ns;	    /* by the hosts' clocks */
	int64_t began_ns;	    /* by the collector's */
	GHashTable *sampled_events; /* a set of names */
};

/* Maps the name of each of the plans that has data to its struct capture_result. */
GHashTable *results_read(Store *store, const Plan *const *plans, size_t n_plans, GError **error);

/*
 * The event that links should open: the one that a host `reported` if it has samples, or else the
 * first that was asked for and has some. `result`, `reported` and the event may be NULL.
 */
const char *result_event(const struct capture_result *result, const Plan *plan,
			 const char *reported);
