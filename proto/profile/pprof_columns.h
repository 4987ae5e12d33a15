/* What the columns of a pprof file mean. The format leaves that to convention. */
#pragma once

#include "tally/wire/batch.h"

/*
 * The unit that Tally stores values of `unit` in, and the factor to it: every time becomes
 * nanoseconds, and every size bytes. A unit that is not known stays as it is. The caller frees it.
 */
char *pprof_base_unit(const char *unit, uint64_t *scale);
/* Whether the column of that name holds a snapshot, as of a heap, or what happened over a time. */
Tally__Aggregation pprof_aggregation(const char *column);
