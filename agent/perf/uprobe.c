#include "agent/perf/uprobe.h"

#include "agent/files/debug_file.h"
#include "agent/files/file.h"
#include "agent/perf/pmu.h"
#include "tally/elf/elf.h"
#include "tally/profile/profile.h"

#define AT_RETURN "%return"
#define SYMBOLS_PER_READ 256

struct search {
	const char *wanted;
	uint64_t wanted_address; /* in its place; or 0 */
	uint64_t address;
	bool is_ambiguous, is_indirect;
};

static bool has_name(const char *symbol, const char *wanted)
{
	struct tally_function function = { TALLY_FILE(USER), "", "", 0, symbol };
	g_autoptr(GString) shown = NULL;

	if (g_str_equal(symbol, wanted))
		return true;
	/* A mangled name has its last part as it is. */
	if (*symbol != '_' ||
	    !strstr(symbol, strrchr(wanted, ':') ? strrchr(wanted, ':') + 1 : wanted))
		return false;
	tally_function_display(shown = g_string_new(NULL), &function);
	return g_str_equal(shown->str, wanted);
}

static void search_table(struct search *search, const TallyElf *elf, const Elf64_Shdr *table)
{
	const Elf64_Shdr *strings = tally_elf_section(elf, table->sh_link);
	Elf64_Sym chunk[SYMBOLS_PER_READ];
	char name[TALLY_MAX_STRING_BYTES];

	for (size_t first = 0, got;
	     (got = tally_elf_read_symbols(elf, table, first, chunk, SYMBOLS_PER_READ));
	     first += got) {
		for (const Elf64_Sym *symbol = chunk; symbol < chunk + got; symbol++) {
			unsigned type = ELF64_ST_TYPE(symbol->st_info);

			if ((type != STT_FUNC && type != STT_GNU_IFUNC) || !symbol->st_shndx ||
			    (search->wanted_address
				     ? symbol->st_value != search->wanted_address
				     : !tally_elf_read_name(elf, strings, symbol->st_name, name) ||
					       !has_name(name, search->wanted)))
				continue;
			search->is_ambiguous |=
				search->address && search->address != symbol->st_value;
			search->is_indirect |= type == STT_GNU_IFUNC;
			search->address = symbol->st_value;
		}
	}
}

static void search_file(struct search *search, const TallyElf *elf)
{
	const Elf64_Shdr *table;

	for (size_t i = 0; elf && (table = tally_elf_section(elf, i)); i++)
		if (table->sh_type == SHT_SYMTAB || table->sh_type == SHT_DYNSYM)
			search_table(search, elf, table);
}

static bool find_function(TallyElf *elf, const char *path, const char *name, uint64_t *address,
			  GError **error)
{
	struct search search = { name };
	struct access agent = access_of_agent();
	g_autoptr(File) debug_file = NULL;

	/* A breakpoint in the middle of an instruction would break the program. */
	if (g_str_has_prefix(name, "0x"))
		pmu_parse_value(name, &search.wanted_address);
	search_file(&search, elf);
	if (!search.address && debug_file_open(elf, path, &agent, &debug_file) == READ_OK) {
		g_autoptr(TallyElf) debug = file_as_elf(&debug_file);

		search_file(&search, debug);
	}
	*address = search.address;
	if (!search.address)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s has no function '%s'; it may be inlined, or stripped", path,
				  name);
	if (search.is_indirect)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"'%s' only chooses a version for this CPU, once; name that version, "
			"as a profile shows it",
			name);
	return !search.is_ambiguous ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "several functions are called '%s'; give one's mangled name, or its "
			  "address as nm shows it, such as 0x%" G_GINT64_MODIFIER "x",
			  name, search.address);
}

static bool find_offset(const TallyElf *elf, uint64_t address, uint64_t *offset, GError **error)
{
	const Elf64_Phdr *segment;

	for (size_t i = 0; (segment = tally_elf_segment(elf, i)); i++) {
		*offset = segment->p_offset + (address - segment->p_vaddr);
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    address - segment->p_vaddr < segment->p_filesz)
			return true;
	}
	return tally_fail(error, TALLY_ERROR_INVALID, "the file has no code at that address");
}

bool uprobe_encode(struct event *event, const char *path, const char *function, const char *sysfs,
		   GError **error)
{
	bool at_return = g_str_has_suffix(function, AT_RETURN);
	g_autofree char *name =
		g_strndup(function, strlen(function) - (at_return ? strlen(AT_RETURN) : 0));
	g_autofree char *whole_path = g_canonicalize_filename(path, NULL);
	g_autoptr(Pmu) pmu = pmu_open(sysfs, "uprobe");
	struct access agent = access_of_agent();
	struct encoding *encoding = event->encodings;
	g_autoptr(File) file = NULL;
	uint64_t address;

	if (!pmu)
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED, "this kernel has no uprobes");
	file_open(&agent, whole_path, 0, NULL, &file);

	g_autoptr(TallyElf) elf = file_as_elf(&file);

	if (!elf)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s is no program or library that this user can read",
				  whole_path);
	/*
	 * The kernel changes a return address on the stack, and Go dies when it moves that stack.
	 */
	if (at_return && tally_elf_section_named(elf, ".go.buildinfo"))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%%return would crash a Go program; probe the call instead");
	*encoding = (struct encoding){ .type = pmu->type };
	if (!find_function(elf, whole_path, name, &address, error) ||
	    !find_offset(elf, address, &encoding->config[2], error) ||
	    (at_return && !pmu_set_term(pmu, "retprobe", 1, encoding, error)))
		return false;
	event->n_encodings = 1;
	event->probed_path = g_steal_pointer(&whole_path);
	encoding->config[1] = (uintptr_t)event->probed_path;
	return true;
}
