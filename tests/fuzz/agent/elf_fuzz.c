/*
 * Any bytes as a mapped file. The seed is tests/workloads/stacks/plugin.c, built with
 * -O1 -DWORK=work -shared -fPIC -nostartfiles
 * -Wl,-z,noseparate-code,-z,norelro,--build-id=0x01234567
 */
#include "tests/support/fuzz.h"
#include "tests/unit/agent/elf_exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) file = g_bytes_new_static(data, size);

	elf_exercise(file);
	return 0;
}
