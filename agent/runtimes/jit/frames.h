/* Any runtime that lists its generated code in /tmp/perf-PID.map. */
#pragma once

#include "agent/process/runtime.h"
#include "agent/unwind/rules.h"

extern const struct runtime jit_runtime;

/* Sets the rule for an address in generated code, where the map tells that it needs one. */
void jit_find_rule(Processes *processes, struct process *process, struct code_point point,
		   struct rule *rule);
