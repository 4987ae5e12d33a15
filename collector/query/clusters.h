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
	const TallyDiff *diff; /* which says what functions to split */
	enum tally_frames frames;
	const char *per;	     /* what the exposures count; NULL for none */
	bool by_runs;		     /* split by source in place of host, and not by time */
	size_t n_hosts[TALLY_SIDES]; /* set to how many have samples */
};

bool clusters_read(TallyClusters *hosts, TallyClusters *times, struct cluster_query *query,
		   GError **error);
