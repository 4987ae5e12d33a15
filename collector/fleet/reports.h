/*
 * How each host fared with a fleet capture. Each step has a document of its own, and a host's
 * state is its furthest step, so reports may come twice, late, or through different collectors.
 * Any thread.
 */
#pragma once

#include "collector/fleet/results.h"

#define REPORTS_MAX_BYTES (256 * KIB)

typedef struct Reports Reports;

Reports *reports_new(Store *store);
void reports_free(Reports *reports);

/* Marks as pending the hosts that were drawn, as plan_add_if_matching() has them. */
bool reports_expect(Reports *reports, const Plan *plan, GHashTable *hosts, GError **error);
/* Stores the body of an agent's POST /v1/commands. */
bool reports_take(Reports *reports, const json_t *body, GError **error);
/* That body as an array of struct store_document, which owns them. */
GArray *reports_parse(const json_t *body, int64_t now_unix_ns, GError **error);

/* Whether a host has reported a failure to this collector since the last call. */
bool reports_take_failure_flag(Reports *reports);
/*
 * Stops each of `plans` whose hosts have all failed, in the array and in the store. It then holds
 * neither its name nor a place, and no host that comes later runs it.
 */
bool reports_stop_failed(Reports *reports, GPtrArray *plans, GError **error);

/* The capture as /v1/captures shows it. `result` may be NULL. Links start with `base_url`. */
json_t *reports_describe(Reports *reports, const Plan *plan, const struct capture_result *result,
			 const char *base_url, bool with_hosts, GError **error);

/* Whether `text` is an agent's or a run's id in hex. */
bool reports_is_id(const char *text);
