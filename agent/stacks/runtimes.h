/* The runtimes whose frames a stack can have, in the order that they are asked. */
#pragma once

#include "agent/process/runtime.h"

extern const struct runtime *const runtimes[RUNTIMES];
