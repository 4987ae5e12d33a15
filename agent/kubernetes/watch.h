/*
 * Keeps pods.h up to date with what the API server says of this node's pods. It has a thread of its
 * own, and nothing ever waits for it: while the server is away, new pods only lack labels.
 */
#pragma once

#include <stdint.h>

#include "agent/kubernetes/options.h"
#include "tally/base/json.h"

typedef struct PodWatch PodWatch;

/* It fails only if the settings are wrong. `host` names the node if nothing else does. */
PodWatch *pod_watch_start(const struct kubernetes_options *options, const char *host,
			  GError **error);
/* Takes NULL. */
void pod_watch_stop(PodWatch *watch);

/* For /v1/status and /metrics. Any thread. `watch` is NULL without --kubernetes. */
json_t *pod_watch_json(PodWatch *watch);
void pod_watch_metrics(PodWatch *watch, GString *out);
