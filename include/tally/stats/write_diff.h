/* Writes what a diff found, as JSON or as text. */
#pragma once

#include "tally/base/json.h"
#include "tally/stats/diff.h"

/* {"basis", "per", "total_cost", "common_ratio", "test", "changes", ...} */
json_t *tally_diff_json(const TallyDiff *diff, size_t max_rows);
void tally_diff_write_table(GString *out, const TallyDiff *diff, size_t max_rows);
/* Lines for a heading: how the whole changed, and what the test found. */
void tally_diff_write_summary(GString *out, const TallyDiff *diff);
/* Appends lines about the base, each marked as such: go tool pprof drops those that both sides
 * have. */
void tally_diff_write_base_note(GString *out, const char *lines);
