/* A function's cost by line, as JSON. */
#pragma once

#include "collector/query/lines.h"

/* {"function", "lines", "other_lines", "without_lines", "build_ids"} */
json_t *function_lines_json(const FunctionLines *result, size_t max_rows);
