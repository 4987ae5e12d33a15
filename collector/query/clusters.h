/*
 * Splits the costs of a diff's functions by host and by time, so that proto/stats can measure how
 * much they vary. Each split is a query of its own, so none grows with hosts times buckets.
 */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/symbolizer.h"
#include "tally/profile/frames.h"
#include "tally/stats/diff.h"

struct cluster_query {
	const Answer *answers; /* one for each side */
	Symbolizer *symbolizer;
	enum tally_value value;
	enum tally_frames frames;
	const uint32_t *index_of_name; /* of each function to split; TALLY_NO_SLOT for the others */
	size_t n_names, n_functions;
};

bool clusters_by_host(TallyClusters *clusters, const struct cluster_query *query, GError **error);
bool clusters_by_time(TallyClusters *clusters, const struct cluster_query *query, GError **error);
