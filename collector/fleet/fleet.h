/*
 * Fleet captures: /v1/captures for people, and /v1/commands for agents. All that matters is in the
 * store's documents, so any collector can answer for a capture that another one started.
 */
#pragma once

#include "collector/store/store.h"
#include "tally/http/http.h"

typedef struct Fleet Fleet;

Fleet *fleet_new(Store *store);
/* After the server has stopped, and before it is freed. */
void fleet_free(Fleet *fleet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fleet, fleet_free)

void fleet_add_routes(Fleet *fleet, TallyServer *server);
void fleet_metrics(Fleet *fleet, GString *out);
