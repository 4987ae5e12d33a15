/* The hosts whose counter rates or derived metrics stand out from their peers'. */
#pragma once

#include "collector/query/counter_events.h"
#include "collector/query/counter_sum.h"
#include "collector/query/host_list.h"

struct outlier {
	const struct host *host;
	const char *of; /* an event or a metric */
	double value, median;
	double score; /* the distance from the median, in robust standard deviations */
	size_t n_peers;
};

/*
 * An array of struct outlier, the most extreme first. Peers are the hosts that share their values
 * of `by`, leaving out host and agent. `sums` maps a source to its struct counter_sum of each
 * event.
 */
GArray *outliers_find(const HostList *hosts, const CounterEvents *events, GHashTable *sums,
		      const char *const *by);
