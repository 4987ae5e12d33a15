/* Counter series as CSV that a spreadsheet can open without running anything. */
#pragma once

#include "tally/base/json.h"

/* One row for each bucket of each series and metric of a counters answer. A gap is empty. */
void csv_write_counters(GString *out, const json_t *answer, const char *const *by);
