/* What the agent says of itself: /v1/status and /metrics. Any thread. */
#pragma once

#include "agent/control/roster.h"
#include "agent/kubernetes/watch.h"

/* The running agent. `uplink` is NULL without a collector, and `pods` without --kubernetes. */
struct agent {
	Roster *roster;
	Uplink *uplink;
	PodWatch *pods;
	struct TallyServer *server;
	int64_t started_unix_ns;
	struct usage started;
	int reloads, reload_failed; /* atomic; the second is about the latest */
};

json_t *status_json(const struct agent *agent);
void status_metrics(const struct agent *agent, GString *out);
