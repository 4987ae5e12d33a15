/* Each function's cost in every event that was sampled in one group with the selection's. */
#pragma once

#include "collector/query/answer.h"
#include "tally/profile/ratios.h"

typedef struct Ratios {
	Answer answer;		/* its event is the leader, and its audit covers the whole group */
	GStrv events;		/* the leader first */
	TallyRatioTable *table; /* without lost samples */
	u128 total, whole;	/* of the leader */

	Answer leader;
	Selection group;
} Ratios;

bool ratios_query(Ratios *result, Selection *selection, size_t limit, GError **error);
void ratios_clear(Ratios *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ratios, ratios_clear)
