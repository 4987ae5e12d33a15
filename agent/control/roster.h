/*
 * The roster: every job on this host, and the rules for admitting one. However a capture is asked
 * for, it passes here, which is how the agent has the last word. Any thread.
 */
#pragma once

#include "agent/control/budget.h"
#include "agent/control/job.h"
#include "agent/control/settings.h"

typedef struct Roster Roster;

/* `uplink` may be NULL, and must outlive it. `ended_fd` is written when roster_reap() is due. */
Roster *roster_new(Uplink *uplink, int ended_fd);
/* Stops every job after its last window, and admits no more. */
void roster_close(Roster *roster);
void roster_free(Roster *roster);

/*
 * Takes on the limits, and restarts the always-on captures as the run of `identity` if they or the
 * identity's host or labels have changed. One that does not start is tried again later. False if
 * that one is the default capture.
 */
bool roster_configure(Roster *roster, const Settings *settings, Identity *identity, GError **error);

/* Starts an order within the limits. `id` may be NULL for a new one. */
Job *roster_admit(Roster *roster, enum job_origin origin, const char *id, const TallyOrder *order,
		  GError **error);
/* The same for a capture of the config file, whose trigger has fired. `cause` says how. */
Job *roster_admit_triggered(Roster *roster, const TallyOrder *order, const char *cause,
			    GError **error);
Job *roster_find(Roster *roster, const char *id, GError **error);
/* Of Job: those that run and the latest that have ended, oldest first. */
GPtrArray *roster_jobs(Roster *roster);
Identity *roster_identity(Roster *roster);

/* Releases what ended jobs hold. */
void roster_reap(Roster *roster);
/* Every few seconds: keeps to the budget and the rate, and retries always-on captures. */
void roster_tick(Roster *roster);

struct roster_status {
	struct limits limits;
	struct budget budget;
	unsigned on_demand; /* running */
};

struct roster_status roster_status(Roster *roster);
