/* What a diff's costs are divided by: the host-seconds, runs or counted events of one side. */
#pragma once

#include "collector/query/answer.h"

struct exposure_query {
	const Answer *answer;
	const char *per;
	/*
	 * The sources that have selected samples. With a selector on samples, only their hosts
	 * count: a canary is not made cheap by the hosts that do not run it.
	 */
	GHashTable *sampled;
	/*
	 * Such a host counts only from its first bucket with those samples to its last, as a
	 * version that was replaced should.
	 */
	bool while_sampled;
	void (*add)(void *context, const struct source_info *source, int64_t bucket_ns,
		    double amount);
	void *context;
};

/*
 * Calls `add` for each source and each bucket of `range`, which is the selection's query with any
 * step. Fails if a host with samples did not count the event, or if it never happened.
 */
bool exposure_read(const struct exposure_query *query, const struct store_query *range,
		   GError **error);
