/* Any bytes as the memory of a Ruby or a PHP process, in each version's layout. */
#include "agent/runtimes/ruby/version.h"
#include "tests/support/fuzz.h"
#include "tests/unit/agent/function_exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fake_memory memory = { data, size };

	for (const struct php_layout *layout = php_layouts; layout->minor; layout++)
		php_exercise(memory, layout, 8, 32);
	for (const struct ruby_layout *layout = ruby_layouts; layout->minor_version; layout++)
		for (uint64_t sequence = 0; sequence <= 32; sequence += 32)
			ruby_exercise(memory, &(struct ruby_target){ 0, 40, *layout }, sequence, 24,
				      size);
	return 0;
}
