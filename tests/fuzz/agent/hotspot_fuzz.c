/* Any changes to a JVM's memory, which comes through __wrap_memory_read and
 * __wrap_memory_read_ranges. */
#include "tests/support/fuzz.h"
#include "tests/unit/agent/fake_jvm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fake_jvm_reset();
	for (size_t i = 0; i + 3 <= size; i += 3)
		fake_jvm_memory[(data[i] << 8 | data[i + 1]) % FAKE_JVM_BYTES] = data[i + 2];
	fake_jvm_exercise();
	return 0;
}
