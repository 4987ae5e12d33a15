/* CPython. BPF walks its frames, and sends a note of each piece of code that it meets. */
#pragma once

#include "agent/process/runtime.h"

extern const struct runtime python_runtime;
