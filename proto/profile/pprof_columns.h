/* Which of a pprof file's columns to keep, and what its values mean. */
#pragma once

#include "pprof.pb-c.h"
#include "proto/profile/import.h"

struct pprof_columns {
	size_t weight, samples;
	uint64_t scale; /* from the weight's values to the import's unit */
};

/* Sets the import's unit and aggregation, and its event unless it has one. */
bool pprof_choose_columns(const Pprof__Profile *profile, struct importer *importer,
			  struct pprof_columns *columns, GError **error);

/* A string that the table lacks reads as empty. */
static inline const char *pprof_string(const Pprof__Profile *profile, uint64_t index)
{
	return index < profile->n_strings ? tally_str(profile->strings[index]) : "";
}
/* What other profilers call the event's column: "cpu" for cpu-clock. */
const char *column_of_event(const char *event);
