#include "tests/support/fuzz.h"
#include "tests/support/reimport.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	reimport_exercise("perf-script", data, size);
	return 0;
}
