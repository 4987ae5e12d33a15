/* The captures and events that have data, which an empty answer offers in place of nothing. */
#pragma once

#include "collector/query/selection.h"

struct available_capture {
	char *name;
	GStrv events, sampled_events; /* in order of name */
	size_t n_hosts;
	int64_t from_ns, to_ns;
};

/* An array of struct available_capture, newest first. Only the selection's limits apply. */
GArray *available_captures(const Selection *selection, GError **error);
