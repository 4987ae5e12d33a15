/* How much of a store smaller limits would erase at once. */
#pragma once

#include "collector/store/store.h"

struct limits {
	int64_t retention_ns, raw_retention_ns;
	uint64_t max_bytes; /* 0 for no limit */
};

/*
 * Appends a line to `out` for each limit that erases over a tenth of what the former one would
 * keep at `now_ns`. The lines are for the user, and say how much.
 */
bool erasure_describe(Store *store, const struct limits *former, const struct limits *wanted,
		      int64_t now_ns, GString *out, GError **error);
