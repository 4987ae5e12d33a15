/* The table that `stat`, `record` and `report` print on standard error. */
#pragma once

#include "tally/audit/result.h"

/* Prints means if there are several runs. `elapsed_ns` has one for each run, or is NULL. */
void summary_print(const char *subject, const TallyRunsResult *result, const int64_t *elapsed_ns,
		   bool with_findings);
/* Prints the events of one interval, which ends `at_ns` into the run. */
void summary_print_interval(TallyAuditResult *interval, int64_t at_ns, int64_t length_ns);
