/*
 * Follows the collector's fleet captures: long-polls for the set that this host should run, starts
 * and stops them through the roster, and reports how each went. It only ever dials out.
 */
#pragma once

#include "agent/control/roster.h"

typedef struct Commands Commands;

/* The roster must be configured, and it and the uplink must outlive this. */
Commands *commands_start(const struct client_options *collector, const char *state_dir,
			 Roster *roster, Uplink *uplink, GError **error);
/* After roster_close(): makes one short attempt to report the captures that were cut off. */
void commands_stop(Commands *commands);

/* From any thread: a job has ended, or the host's name or labels may have changed. */
void commands_wake(Commands *commands);

/* True once, when the collector has shown that another machine has this agent id and host name. */
bool commands_found_clone(Commands *commands);
