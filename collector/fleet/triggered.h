/*
 * Captures that agents started by themselves. No collector planned them, so each is known only from
 * its data: it is a source with the label TALLY_TRIGGER_LABEL.
 */
#pragma once

#include "collector/fleet/plan.h"

/* Appends a Plan for each, which exists only to be listed. */
bool triggered_add_plans(Store *store, GPtrArray *plans, GError **error);
bool triggered_is_id(const char *id);
/* As reports_describe(), for such a plan. */
json_t *triggered_describe(const Plan *plan, const char *base_url, bool with_hosts);
