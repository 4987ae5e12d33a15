/* Reads the body of a watch, which has one JSON event on each line, into pods.h. One thread. */
#pragma once

#include "agent/kubernetes/pod.h"

/* etcd refuses an object past 1.5 MiB, and metadata is seldom more than a few KiB. */
#define EVENT_MAX_BYTES (2 * MIB)

/* Set `keys`, as for pod_from_metadata(), and leave the rest zero. */
struct events {
	const char *const *keys;
	GString *line;
	bool is_too_long; /* the rest of this line is skipped */
	uint64_t skipped; /* events that were too long, or not about a pod */
};

/* Takes the next bytes, cut anywhere. Fails at an event in which the server reports an error. */
bool events_read(struct events *events, const char *bytes, size_t size, GError **error);
/* Forgets an unfinished line. */
void events_clear(struct events *events);
