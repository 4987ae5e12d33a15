#include "agent/symbols/plt.h"

#include "agent/unwind/arm64.h"
#include "agent/unwind/x86.h"

#define MAX_RELOCATIONS 65536
#define ENTRY_BYTES 16
#define ARM64_BTI_C 0xd503245f

static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
static const char *const relocation_sections[] = { ".rela.plt", ".rela.dyn" };

static uint64_t find_x86_slot(const TallyElf *elf, const Elf64_Shdr *stubs, uint64_t address,
			      struct tally_symbol *symbol)
{
	uint8_t code[ENTRY_BYTES];
	struct x86_instruction in;

	/* A table that begins with a bare jump and two bytes of padding has entries of 8 bytes. */
	if (tally_elf_read_address(elf, stubs->sh_addr, code, 8) != 8)
		return 0;
	symbol->size = memcmp(code, "\xff\x25", 2) == 0 && memcmp(code + 6, "\x66\x90", 2) == 0
			       ? 8
			       : ENTRY_BYTES;
	symbol->start = address - (address - stubs->sh_addr) % symbol->size;

	size_t size = tally_elf_read_address(elf, symbol->start, code, symbol->size);

	for (size_t at = 0; x86_decode(cursor_over(code + at, size - at), &in); at += in.size)
		if (in.opcode == 0xff && in.reg == 4 && in.base == X86_RIP)
			return symbol->start + at + in.size + in.displacement;
	return 0;
}

/* An entry is `adrp x16, page; ldr x17, [x16, offset]; ...`, perhaps after a landing pad. */
static uint64_t find_arm64_slot(const TallyElf *elf, uint64_t address, struct tally_symbol *symbol)
{
	uint32_t code[8];
	uint64_t first = (address & ~3ULL) - 5 * sizeof(*code);

	if (tally_elf_read_address(elf, first, code, sizeof(code)) != sizeof(code))
		return 0;
	for (size_t i = code[5] == ARM64_BTI_C ? 6 : 5; i > 0; i--) {
		if ((code[i] & 0x9f00001f) != 0x90000010 ||
		    (code[i + 1] & 0xffc003ff) != 0xf9400211)
			continue;
		uint64_t here = first + i * sizeof(*code);
		int64_t pages =
			arm64_signed_field(code[i], 5, 19) * 4 + arm64_field(code[i], 29, 2);

		symbol->start = code[i - 1] == ARM64_BTI_C ? here - sizeof(*code) : here;
		symbol->size = ENTRY_BYTES;
		return (here & ~0xfffULL) + pages * 4096 + 8ULL * arm64_field(code[i + 1], 10, 12);
	}
	return 0;
}

/* From the end, because a large file's relative relocations come first. */
static bool find_relocation(const TallyElf *elf, const Elf64_Shdr *table, uint64_t slot,
			    Elf64_Rela *found)
{
	Elf64_Rela chunk[512];
	uint64_t total = table->sh_size / sizeof(*chunk);

	for (uint64_t end = total; end && total - end < MAX_RELOCATIONS;) {
		size_t count = MIN(end, G_N_ELEMENTS(chunk));

		end -= count;
		count = tally_elf_read(elf, table->sh_offset + end * sizeof(*chunk), chunk,
				       count * sizeof(*chunk)) /
			sizeof(*chunk);
		for (size_t i = 0; i < count; i++) {
			if (chunk[i].r_offset == slot) {
				*found = chunk[i];
				return true;
			}
		}
	}
	return false;
}

static bool name_slot(const TallyElf *elf, uint64_t slot, struct tally_symbol *symbol,
		      uint64_t *resolver)
{
	for (size_t i = 0; i < G_N_ELEMENTS(relocation_sections); i++) {
		const Elf64_Shdr *table = tally_elf_section_named(elf, relocation_sections[i]);
		Elf64_Rela relocation;
		Elf64_Sym target;

		if (!table || !find_relocation(elf, table, slot, &relocation))
			continue;
		const Elf64_Shdr *targets = tally_elf_section(elf, table->sh_link);

		symbol->name[0] = '\0';
		*resolver = relocation.r_addend;
		return !ELF64_R_SYM(relocation.r_info) ||
		       (targets &&
			tally_elf_read_symbols(elf, targets, ELF64_R_SYM(relocation.r_info),
					       &target, 1) &&
			tally_elf_read_name(elf, tally_elf_section(elf, targets->sh_link),
					    target.st_name, symbol->name));
	}
	return false;
}

bool plt_find(const TallyElf *elf, uint64_t address, struct tally_symbol *symbol,
	      uint64_t *resolver)
{
	unsigned machine = tally_elf_header(elf)->e_machine;

	for (size_t i = 0; i < G_N_ELEMENTS(stub_sections); i++) {
		const Elf64_Shdr *stubs = tally_elf_section_named(elf, stub_sections[i]);

		if (!stubs || address - stubs->sh_addr >= stubs->sh_size)
			continue;
		uint64_t slot = machine == EM_X86_64	? find_x86_slot(elf, stubs, address, symbol)
				: machine == EM_AARCH64 ? find_arm64_slot(elf, address, symbol)
							: 0;

		return slot && name_slot(elf, slot, symbol, resolver);
	}
	return false;
}
