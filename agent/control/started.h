/*
 * The fleet captures that have been started on this host. The list outlives the agent, so that a
 * capture which kills the agent is not started over and over.
 */
#pragma once

#include "tally/base/error.h"

/* Makes its folder, while the disk may still have room. */
void started_open(const char *state_dir);
/* Call it before starting one. Fails if it is listed already. `id` must be fit to name a file. */
bool started_add(const char *state_dir, const char *id, GError **error);
void started_remove(const char *state_dir, const char *id);
/* For a state folder that was copied: the captures that it lists did not run here. */
void started_clear(const char *state_dir);
