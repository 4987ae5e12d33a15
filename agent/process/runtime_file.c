#include "agent/process/runtime_file.h"

#include "agent/unwind/machine.h"
#include "tally/base/units.h"

#define MAX_SEARCHED_BYTES (32 * MIB)
#define CHUNK_BYTES (32 * KIB)

uint64_t runtime_find_export(const TallyElf *elf, const char *name)
{
	Elf64_Sym symbol;

	return tally_elf_find_export(elf, name, &symbol) ? symbol.st_value : 0;
}

void runtime_find_banner(const TallyElf *elf, const char *prefix, char rest[BANNER_BYTES])
{
	const Elf64_Shdr *data = tally_elf_section_named(elf, ".rodata");
	const char *found = NULL;

	for (uint64_t at = 0; data && !found && at < MIN(data->sh_size, MAX_SEARCHED_BYTES);
	     at += CHUNK_BYTES) {
		char chunk[CHUNK_BYTES + 2 * BANNER_BYTES] = "";

		tally_elf_read(elf, data->sh_offset + at, chunk, sizeof(chunk) - 1);
		found = memmem(chunk, CHUNK_BYTES + strlen(prefix), prefix, strlen(prefix));
		if (found)
			g_strlcpy(rest, found + strlen(prefix), BANNER_BYTES);
	}
}

bool runtime_is_native(const TallyElf *elf)
{
	const Elf64_Ehdr *header = tally_elf_header(elf);

	return header->e_machine == MACHINE && header->e_ident[EI_CLASS] == ELFCLASS64;
}
