/*
 * A profile as Pyroscope and Grafana carry a flame graph. Each level lists its boxes from left to
 * right: the gap since the last box, the total, the self, and the index of the name. A diff gives
 * the first three for its base and then for its main side. A box's self is left of its children.
 */
#pragma once

#include "tally/profile/profile.h"

typedef struct TallyFlamebearer {
	GPtrArray *names;  /* "total" first */
	GPtrArray *levels; /* each a GArray of int64_t */
	int64_t totals[TALLY_SIDES], max_self;
} TallyFlamebearer;

/* Of the weights. It fails if they add up to more than 63 bits. */
bool tally_flamebearer_init(TallyFlamebearer *graph, const TallyProfile *profile, size_t max_nodes,
			    GError **error);
void tally_flamebearer_clear(TallyFlamebearer *graph);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyFlamebearer, tally_flamebearer_clear)
