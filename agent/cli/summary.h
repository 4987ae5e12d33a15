/* The table that `stat`, `record` and `report` print. It is made from their JSON, and so agrees. */
#pragma once

#include "tally/audit/counter.h"
#include "tally/base/json.h"

/* Prints {"runs", "verdict", "findings"} on standard error, as means if there are several runs. */
void summary_print(const char *subject, const json_t *result, bool with_findings);
/* Prints the events of one interval's AUDIT, `at_ns` into the run. */
void summary_print_interval(const json_t *audit, int64_t at_ns, int64_t length_ns);
bool summary_is_sound(const json_t *result);
