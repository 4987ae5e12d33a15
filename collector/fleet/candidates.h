/* The live hosts that a fleet capture could run on. */
#pragma once

#include "collector/fleet/polls.h"

/*
 * The keys of the live hosts that match the plan, as a set. A host is live if /v1/hosts would call
 * it so, or if it has polled since it fell silent. Fails if the plan's name already has data.
 */
GHashTable *candidates_find(Store *store, Polls *polls, const Plan *plan, GError **error);
