/* The agent's own HTTP routes. None runs a command. */
#pragma once

#include "agent/control/status.h"
#include "tally/http/http.h"

/* Sets `agent->server`, listening but not yet started. The agent must outlive its stop. */
bool routes_open(struct agent *agent, const Settings *settings, GError **error);
