/* Any bytes as the memory of a Python process, in each version's layout. */
#include "agent/runtimes/python/layouts.h"
#include "tests/support/fuzz.h"
#include "tests/unit/agent/python_exercise.h"

#define CODE_ADDRESS 8
#define GLOBALS_ADDRESS 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The type of code objects is at 0, so that one is easy to come by. */
	for (const struct python_version *version = python_versions; version->layout.minor;
	     version++)
		python_exercise((struct fake_memory){ data, size },
				&(struct python_target){ .layout = version->layout }, CODE_ADDRESS,
				GLOBALS_ADDRESS);
	return 0;
}
