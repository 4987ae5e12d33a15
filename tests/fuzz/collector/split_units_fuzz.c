/*
 * Any bytes as split DWARF, as far as it is read without libdw. The seed is `int f(void) { return
 * 1; }`, built with clang -g -gsplit-dwarf and packed with llvm-dwp.
 */
#include "collector/symbols/split_units.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
	g_autoptr(TallyElf) file = tally_elf_from_bytes(bytes, NULL);

	if (file) {
		tally_elf_code_shift(file);
		g_array_unref(split_unit_ids(file));
		split_units_free(split_units_new(file, file));
	}
	return 0;
}
