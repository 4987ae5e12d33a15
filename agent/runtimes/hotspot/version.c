#include "agent/runtimes/hotspot/version.h"

#include <stdio.h>

#include "agent/unwind/machine.h"

/* The tables give offsets, but not how frames and debug information are encoded. */
static bool has_been_tested(unsigned version)
{
	return MACHINE == EM_X86_64 &&
	       (version == 11 || version == 17 || (version >= 20 && version <= 25));
}

/* From text such as "... for linux-amd64 JRE (17.0.15+6)", or "JRE (1.8.0". 0 if there is none. */
static unsigned read_version(const TallyElf *elf)
{
	char number[BANNER_BYTES] = "";

	runtime_find_banner(elf, MACHINE == EM_X86_64 ? "-amd64 JRE (" : "-aarch64 JRE (", number);
	return (uint8_t)strtoul(number + (g_str_has_prefix(number, "1.") ? 2 : 0), NULL, 10);
}

struct runtime_file *hotspot_recognise(const TallyElf *elf)
{
	struct hotspot_file hotspot = { .file.jit_map_goes_stale = true };
	Elf64_Sym symbol;
	size_t found = 0;

	while (found < JVM_SYMBOLS && tally_elf_find_export(elf, jvm_symbols[found], &symbol))
		hotspot.symbols[found++] = symbol.st_value;
	if (!found)
		return NULL;
	hotspot.version = read_version(elf);
	snprintf(hotspot.file.label, sizeof(hotspot.file.label), "jvm%.0u", hotspot.version);
	hotspot.file.is_supported =
		found == JVM_SYMBOLS && has_been_tested(hotspot.version) && runtime_is_native(elf);
	return g_memdup2(&hotspot, sizeof(hotspot));
}
