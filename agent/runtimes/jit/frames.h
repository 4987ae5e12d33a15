/* Any runtime that lists its generated code in /tmp/perf-PID.map. */
#pragma once

#include "agent/process/runtime.h"

extern const struct runtime jit_runtime;
