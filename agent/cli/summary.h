/* The table that `stat`, `record` and `report` print. */
#pragma once

#include "agent/cli/output.h"
#include "tally/audit/result.h"

/* All zeros is the table, on standard error. */
struct summary_style {
	const char *separator; /* for perf's CSV in its place */
	enum { NAMES_PLAIN, NAMES_WITH_CPU, NAMES_WITH_CGROUP } names;
	const char *cgroup; /* of the events whose names have none */
	bool no_totals, only_warnings;
	Output *output;
	GError *failure; /* the first in writing to that */
};

/* Prints means if there are several runs. `elapsed_ns` has one for each run, or is NULL. */
void summary_print(struct summary_style *style, const char *subject, const TallyRunsResult *result,
		   const int64_t *elapsed_ns, bool with_findings);
/* Prints the events of one interval, which ends `at_ns` into the run. */
void summary_print_interval(struct summary_style *style, TallyAuditResult *interval, int64_t at_ns,
			    int64_t length_ns);
