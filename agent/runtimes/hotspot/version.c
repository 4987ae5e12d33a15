#include "agent/runtimes/hotspot/version.h"

#include <stdio.h>

#include "agent/unwind/machine.h"
#include "tally/base/units.h"

#define MAX_SEARCHED_BYTES (16 * MIB)
#define CHUNK_BYTES (32 * KIB)
#define BANNER " for linux-"
#define BANNER_BYTES 64

/* The tables give offsets, but not how frames and debug information are encoded. */
static bool has_been_tested(unsigned version)
{
	return MACHINE == EM_X86_64 &&
	       (version == 11 || version == 17 || (version >= 20 && version <= 25));
}

static unsigned version_in_banner(const char *banner)
{
	const char *number = g_strstr_len(banner, BANNER_BYTES, " JRE (");

	if (!number)
		return 0;
	number += strlen(" JRE (");
	return (uint8_t)strtoul(number + (g_str_has_prefix(number, "1.") ? 2 : 0), NULL, 10);
}

/* From text such as "... for linux-amd64 JRE (17.0.15+6)", or "JRE (1.8.0". 0 if there is none. */
static unsigned read_version(const TallyElf *elf)
{
	const Elf64_Shdr *data = tally_elf_section_named(elf, ".rodata");
	unsigned version = 0;

	for (uint64_t at = 0; data && !version && at < MIN(data->sh_size, MAX_SEARCHED_BYTES);
	     at += CHUNK_BYTES) {
		char chunk[CHUNK_BYTES + 2 * BANNER_BYTES] = "";
		const char *found = chunk, *end = chunk + CHUNK_BYTES + strlen(BANNER);

		tally_elf_read(elf, data->sh_offset + at, chunk, sizeof(chunk) - 1);
		while (!version && (found = memmem(found, end - found, BANNER, strlen(BANNER))))
			version = version_in_banner(found++);
	}
	return version;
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
	hotspot.file.is_supported = found == JVM_SYMBOLS && has_been_tested(hotspot.version) &&
				    tally_elf_header(elf)->e_machine == MACHINE;
	return g_memdup2(&hotspot, sizeof(hotspot));
}
