#include "agent/runtimes/ruby/version.h"

#include <stdio.h>

#include "agent/unwind/cfi.h"
#include "agent/unwind/machine.h"
#include "agent/unwind/x86.h"
#include "tally/base/units.h"

#define MAX_FUNCTION_BYTES 512
#define MAX_DATA_BYTES (16 * KIB)
#define MAX_INDEX_BYTES MIB
/* The number of names that are built in lies between these. */
#define FEWEST_IDS 0xe0
#define MAX_IDS 0x120

enum { X86_RDI = 7, X86_LEA = 0x8d, X86_JUMP = 0xe9 };

const struct ruby_layout ruby_layouts[] = {
	{ 301, 64, 120, CLASS_VARIABLE_TABLE, 24, 24, 0x1000 },
	{ 302, 64, 112, CLASS_VARIABLE_ARRAY, 32, 32, 0x1000 },
	{ 303, 56, 112, CLASS_FIELDS, 152, 128, 0x1000 },
	{ 304, 56, 112, CLASS_FIELDS, 152, 128, 0x2000 },
	{ 400, 56, 112, CLASS_FIELDS, 152, 136, 0x2000 },
	{ 0 },
};

/* The first address outside an exported function that it loads into rdi, or else jumps to; or 0. */
static uint64_t find_reference(const TallyElf *elf, const char *function, unsigned opcode)
{
	uint8_t code[MAX_FUNCTION_BYTES];
	struct x86_instruction in;
	Elf64_Sym symbol;

	if (!tally_elf_find_export(elf, function, &symbol))
		return 0;
	size_t size = tally_elf_read_address(elf, symbol.st_value, code,
					     MIN(symbol.st_size, sizeof(code)));

	for (size_t at = 0; at < size && x86_decode(cursor_over(code + at, size - at), &in);) {
		at += in.size;

		uint64_t offset = at + (opcode == X86_LEA ? in.displacement : in.immediate);

		if (in.opcode == opcode && offset >= symbol.st_size &&
		    (opcode != X86_LEA || (in.reg == X86_RDI && in.base == X86_RIP)))
			return symbol.st_value + offset;
	}
	return 0;
}

/* rb_vm_exec() is hidden from 3.3, but rb_iseq_eval() ends with a jump to it. */
static void find_loop(const TallyElf *elf, struct runtime_file *file)
{
	uint64_t start = runtime_find_export(elf, "rb_vm_exec")
				 ?: find_reference(elf, "rb_iseq_eval", X86_JUMP);
	g_autoptr(CfiCache) cache = cfi_cache_new();
	g_autoptr(Cfi) cfi = cfi_open_eh_frame(elf, cache, MAX_INDEX_BYTES);
	struct cfi_entry entry;

	if (cfi && cfi_find(cfi, start, &entry) && entry.start == start) {
		file->loop_address = start;
		file->loop_size = entry.size;
	}
}

/* The table of names starts with the number that are built in, and two null pointers. */
static uint64_t find_symbols(const TallyElf *elf)
{
	const Elf64_Shdr *data = tally_elf_section_named(elf, ".data");
	uint64_t words[MAX_DATA_BYTES / 8];
	size_t size = data ? tally_elf_read(elf, data->sh_offset, words,
					    MIN(data->sh_size, sizeof(words)))
			   : 0;

	for (size_t i = 0; i + 2 < size / 8; i++)
		if (words[i] >= FEWEST_IDS && words[i] <= MAX_IDS && !words[i + 1] && !words[i + 2])
			return data->sh_addr + 8 * i;
	return 0;
}

struct runtime_file *ruby_recognise(const TallyElf *elf)
{
	uint64_t address = runtime_find_export(elf, "ruby_api_version");
	struct ruby_file ruby = { .file.loop_has_helper = true };
	uint32_t version[2] = { 0 };

	if (!address)
		return NULL;
	tally_elf_read_address(elf, address, version, sizeof(version));
	snprintf(ruby.file.label, sizeof(ruby.file.label), "ruby%u.%u", (uint8_t)version[0],
		 (uint8_t)version[1]);
	for (const struct ruby_layout *layout = ruby_layouts; layout->minor_version; layout++)
		if (layout->minor_version == 100 * version[0] + version[1])
			ruby.target.layout = *layout;
	if (ruby.target.layout.minor_version && MACHINE == EM_X86_64 && runtime_is_native(elf)) {
		find_loop(elf, &ruby.file);
		ruby.target.context_index = find_reference(elf, "rb_thread_current", X86_LEA);
		ruby.target.symbols = find_symbols(elf);
	}
	ruby.file.is_supported =
		ruby.file.loop_size && ruby.target.context_index && ruby.target.symbols;
	return g_memdup2(&ruby, sizeof(ruby));
}
