/* Any changes to a JVM's memory, read by __wrap_memory_read and __wrap_memory_read_ranges. */
#include "tests/support/fuzz.h"
#include "tests/unit/agent/fake_jvm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fake_jvm_reset();
	fake_process_change(data, size);
	fake_jvm_exercise();
	return 0;
}
