/* Writes the changes that a diff found, as JSON or as a table. */
#pragma once

#include "collector/query/diff.h"
#include "tally/base/json.h"

/* {"test", "changes"} */
json_t *diff_json(const Diff *diff);
void diff_write_table(GString *out, const Diff *diff);
