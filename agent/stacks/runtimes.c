#include "agent/stacks/runtimes.h"

#include "agent/runtimes/jit/frames.h"

const struct runtime *const runtimes[RUNTIMES] = {
	[RUNTIME_JIT_MAP] = &jit_runtime,
};
