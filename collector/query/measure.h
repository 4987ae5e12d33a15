/*
 * The unit and the aggregation of an event's values. Values that differ in either are never added.
 */
#pragma once

#include "collector/query/source_list.h"

static inline bool measure_is_level(struct store_measure measure)
{
	return measure.aggregation == TALLY_AGGREGATION(LEVEL);
}

static inline bool measure_equal(struct store_measure a, struct store_measure b)
{
	return a.aggregation == b.aggregation && g_strcmp0(a.unit, b.unit) == 0;
}

/* For a message: "count", or "bytes (a level)". The caller frees it. */
char *measure_text(struct store_measure measure);

/*
 * The measure that the selected sources give `event` in the range. If they disagree, it fails with
 * advice on how to narrow the selection. Without data in the range, it is that of the event's
 * latest source, and with none of those its unit is NULL.
 */
bool measure_of_event(struct store_measure *measure, const SourceList *sources, const char *event,
		      GError **error);
