/* Any changes to V8's heap, read by __wrap_memory_read and __wrap_memory_read_ranges. */
#include "tests/support/fuzz.h"
#include "tests/unit/agent/fake_v8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fake_v8_reset();
	fake_process_change(data, size);
	fake_v8_exercise();
	return 0;
}
