/* Counter series and timelines as CSV that a spreadsheet can open without running anything. */
#pragma once

#include "collector/query/counters.h"
#include "collector/query/timeline.h"

/*
 * One row for each bucket of each series and metric. What is unknown is left empty. NULL if that
 * passes `max_bytes`.
 */
GBytes *csv_of_counters(const Counters *counters, size_t max_bytes);
GBytes *csv_of_timeline(const Timeline *timeline, size_t max_bytes);
