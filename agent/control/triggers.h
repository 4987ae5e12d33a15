/*
 * Watches the conditions of triggered captures, and starts each through the roster when its own
 * holds. No collector takes part. One thread.
 */
#pragma once

#include "agent/control/roster.h"

typedef struct Triggers Triggers;

/* Borrows the roster. */
Triggers *triggers_new(Roster *roster);
/* Takes NULL. */
void triggers_free(Triggers *triggers);

/* A trigger that keeps its name also keeps its cooldown. */
void triggers_configure(Triggers *triggers, const Settings *settings);
/* Checks them if that is due. Returns when it next is, on the monotonic clock; or INT64_MAX. */
int64_t triggers_check(Triggers *triggers);
