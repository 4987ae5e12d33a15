/* Java, on the HotSpot JVM. It needs no BPF, since Java's frames are in the copy of the stack. */
#pragma once

#include "agent/process/runtime.h"

extern const struct runtime hotspot_runtime;
