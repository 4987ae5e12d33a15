/* Finds a dynamic symbol by name, as the loader does, in a few small reads. */
#include "tally/elf/elf.h"

/* Bounds the search of a damaged table, or of a file with no GNU hash table. */
#define MAX_CHAIN 256
#define MAX_SCANNED_SYMBOLS 16384

static const Elf64_Shdr *section_of_type(const TallyElf *elf, uint32_t type)
{
	const Elf64_Shdr *section;
	size_t index = 0;

	while ((section = tally_elf_section(elf, index)) && section->sh_type != type)
		index++;
	return section;
}

static bool defines(const TallyElf *elf, const Elf64_Shdr *table, uint64_t number, const char *name,
		    Elf64_Sym *symbol)
{
	const Elf64_Shdr *strings = tally_elf_section(elf, table->sh_link);
	char text[TALLY_MAX_STRING_BYTES];

	return strings && tally_elf_read_symbols(elf, table, number, symbol, 1) &&
	       symbol->st_shndx != SHN_UNDEF &&
	       tally_elf_read_name(elf, strings, symbol->st_name, text) && strcmp(text, name) == 0;
}

/* 0 past the end. */
static uint32_t word_at(const TallyElf *elf, const Elf64_Shdr *section, uint64_t index)
{
	uint32_t word = 0;

	if (index < section->sh_size / sizeof(word))
		tally_elf_read(elf, section->sh_offset + index * sizeof(word), &word, sizeof(word));
	return word;
}

/* The table is four counts, a Bloom filter, the buckets, and a hash for each symbol. */
static bool find_hashed(const TallyElf *elf, const Elf64_Shdr *table, const Elf64_Shdr *hashes,
			const char *name, Elf64_Sym *symbol)
{
	struct {
		uint32_t n_buckets, first_hashed, filter_size, filter_shift;
	} head = { 0 };
	uint32_t hash = 5381;

	tally_elf_read(elf, hashes->sh_offset, &head, sizeof(head));
	if (!head.n_buckets)
		return false;
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	bool is_wide = tally_elf_header(elf)->e_ident[EI_CLASS] == ELFCLASS64;
	uint64_t buckets = 4 + (uint64_t)head.filter_size * (is_wide ? 2 : 1);
	uint64_t first = word_at(elf, hashes, buckets + hash % head.n_buckets);

	for (uint64_t at = first; first && at >= head.first_hashed && at < first + MAX_CHAIN;
	     at++) {
		uint32_t its =
			word_at(elf, hashes, buckets + head.n_buckets + at - head.first_hashed);

		if ((its | 1) == (hash | 1) && defines(elf, table, at, name, symbol))
			return true;
		if (its & 1)
			break;
	}
	return false;
}

bool tally_elf_find_export(const TallyElf *elf, const char *name, Elf64_Sym *symbol)
{
	const Elf64_Shdr *table = section_of_type(elf, SHT_DYNSYM);
	const Elf64_Shdr *hashes = section_of_type(elf, SHT_GNU_HASH);

	if (!table)
		return false;
	if (hashes)
		return find_hashed(elf, table, hashes, name, symbol);
	for (size_t i = 1; i < MIN(table->sh_size / sizeof(*symbol), MAX_SCANNED_SYMBOLS); i++)
		if (defines(elf, table, i, name, symbol))
			return true;
	return false;
}
