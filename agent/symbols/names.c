#include "agent/symbols/names.h"

#include "agent/files/debug_file.h"
#include "agent/symbols/plt.h"

struct Names {
	const TallyElf *elf;
	const TallyGoTable *go;
	const Elf64_Shdr *text; /* which has no PLT entries; may be NULL */
	TallyElf *embedded;
	TallySymbols *tables[3]; /* the fullest first */
	size_t n_tables, bytes;
};

static bool add_table(Names *names, const TallyElf *elf, uint32_t type, size_t max_bytes)
{
	TallySymbols *table = elf && names->bytes < max_bytes
				      ? tally_symbols_new(elf, type, max_bytes - names->bytes)
				      : NULL;

	if (!table)
		return false;
	names->tables[names->n_tables++] = table;
	names->bytes += tally_symbols_bytes(table);
	return true;
}

Names *names_new(const TallyElf *elf, const TallyElf *debug, const TallyGoTable *go,
		 size_t max_bytes)
{
	Names *names = g_new(Names, 1);

	*names = (Names){ .elf = elf, .go = go, .bytes = sizeof(*names) };
	names->text = tally_elf_section_named(elf, ".text");
	if (!add_table(names, debug, SHT_SYMTAB, max_bytes) &&
	    !add_table(names, elf, SHT_SYMTAB, max_bytes)) {
		names->embedded = debug_file_embedded(elf, max_bytes * 3 / 4);
		names->bytes += names->embedded ? tally_elf_bytes(names->embedded) : 0;
		add_table(names, names->embedded, SHT_SYMTAB, max_bytes);
	}
	add_table(names, elf, SHT_DYNSYM, max_bytes);
	return names;
}

void names_free(Names *names)
{
	if (!names)
		return;
	for (size_t i = 0; i < names->n_tables; i++)
		tally_symbols_free(names->tables[i]);
	tally_elf_free(names->embedded);
	g_free(names);
}

size_t names_bytes(const Names *names)
{
	return names->bytes;
}

const TallySymbols *names_fullest_table(const Names *names)
{
	return names->tables[0];
}

static bool find_in_tables(const Names *names, uint64_t address, struct tally_symbol *symbol)
{
	for (size_t i = 0; i < names->n_tables; i++)
		if (tally_symbols_find(names->tables[i], address, symbol))
			return true;
	return false;
}

static bool find_stub(const Names *names, uint64_t address, struct tally_symbol *symbol)
{
	struct tally_symbol target;
	uint64_t resolver;

	if ((names->text && address - names->text->sh_addr < names->text->sh_size) ||
	    !plt_find(names->elf, address, symbol, &resolver))
		return false;
	if (!symbol->name[0]) {
		if (!find_in_tables(names, resolver, &target) || target.start != resolver)
			return false;
		g_strlcpy(symbol->name, target.name, sizeof(symbol->name));
	}
	g_strlcat(symbol->name, "@plt", sizeof(symbol->name));
	return true;
}

bool names_find(const Names *names, uint64_t address, uint64_t entry_start,
		struct tally_symbol *symbol)
{
	if (names->go && tally_go_table_find(names->go, address, symbol))
		return true;
	bool found = find_in_tables(names, address, symbol);

	/* mold gives each stub a symbol of its own making, which the usual name replaces. */
	if (found && symbol->size && !strstr(symbol->name, "$plt"))
		return true;
	if (find_stub(names, address, symbol))
		return true;
	if (find_in_tables(names, entry_start, symbol))
		return !symbol->size;
	/* Code that has an unwind entry of its own is another function, whose symbol is gone. */
	return entry_start == address && names->n_tables && !names->embedded &&
	       tally_symbols_find_sizeless(names->tables[0], address, symbol);
}
