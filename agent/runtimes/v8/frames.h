/* The JavaScript frames of Node, which the agent finds in a sample's copy of the stack. */
#pragma once

#include "agent/process/runtime.h"

extern const struct runtime v8_runtime;
