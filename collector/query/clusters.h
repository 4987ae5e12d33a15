/*
 * Splits the costs of a diff's functions by host and by time, so that proto/stats can measure how
 * much they vary. Each split is a query of its own, so none grows with hosts times buckets.
 */
#pragma once

#include "collector/query/source_list.h"
#include "collector/query/symbolizer.h"
#include "tally/stats/diff.h"

struct cluster_query {
	const SourceList *sources[TALLY_SIDES];
	Symbolizer *symbolizer;
	enum tally_value value;
	const uint32_t *index_of_name; /* of each function to split, plus one; 0 for the others */
	size_t n_names, n_functions;
};

bool clusters_by_host(TallyClusters *clusters, const struct cluster_query *query, GError **error);
bool clusters_by_time(TallyClusters *clusters, const struct cluster_query *query, GError **error);
