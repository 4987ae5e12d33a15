/* Counts in the columns of `perf stat -x`. */
#pragma once

#include "agent/cli/summary.h"

/* `at_ns` is the end of an interval, or -1 for totals. */
void summary_csv_append(GString *out, const struct summary_style *style,
			const TallyRunsResult *result, int64_t at_ns, double elapsed_ns);
/* Each line after "# ", which perf's own files have too. */
void summary_csv_append_comment(GString *out, const char *text);
