/* The profiles of all events that were sampled in one group with the selection's event. */
#pragma once

#include "collector/query/answer.h"

typedef struct Ratios {
	Answer answer;	     /* its event is the leader, and its audit covers the whole group */
	GStrv events;	     /* the leader first */
	GPtrArray *profiles; /* one for each event, without lost samples */
	u128 total, whole;   /* of the leader */

	Selection group;
} Ratios;

bool ratios_query(Ratios *result, Selection *selection, GError **error);
void ratios_clear(Ratios *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ratios, ratios_clear)
