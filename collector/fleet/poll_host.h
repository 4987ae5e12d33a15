/* The host that a GET /v1/commands says it comes from. */
#pragma once

#include "collector/fleet/plan.h"
#include "tally/http/http.h"

/* Checks the request's ids and labels, and holds them against its host token if it has one. */
bool poll_host_read(struct plan_host *host, const TallyRequest *request, GError **error);
/* Frees what a successful poll_host_read() made. */
void poll_host_clear(struct plan_host *host);
