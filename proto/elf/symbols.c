/*
 * An index of a symbol table by address. The code is divided into equal buckets, and an entry packs
 * a function's offset in its bucket above its number in the table. Sizes and names of a large table
 * stay in the file, so a million functions cost 4 MB, and building the index costs no more than
 * keeping it.
 */
#include "tally/elf/elf.h"

#include <stdlib.h>

#define MAX_NUMBER_BITS 23
#define MAX_BUCKET_BITS 12 /* small buckets sort quickly */
/* Bounds the reads for one address: its aliases, then functions that may enclose it. */
#define MAX_CANDIDATES 24
#define MAX_ENCLOSING 3
#define SYMBOLS_PER_READ 1024
/* A table this small also keeps each symbol's details, so that only a name is ever read. */
#define MAX_DETAILED_TABLE_BYTES (2 * MIB)
#define MAX_SYMBOL_SIZE INT32_MAX

struct details {
	uint32_t name; /* an offset in the table of strings */
	uint32_t size : 31, is_local : 1;
};

struct TallySymbols {
	const TallyElf *elf;
	const Elf64_Shdr *table, *strings;
	uint64_t low, span; /* of the executable sections */
	unsigned number_bits, bucket_bits;
	size_t n_buckets, n_entries;
	uint32_t *buckets; /* where each begins in `entries`, and then where the last ends */
	uint32_t *entries;
	size_t n_details;
	struct details *details; /* by number */
};

static bool is_function(const TallySymbols *symbols, const Elf64_Sym *symbol)
{
	unsigned type = ELF64_ST_TYPE(symbol->st_info);
	const Elf64_Shdr *section = tally_elf_section(symbols->elf, symbol->st_shndx);

	return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
	       symbol->st_name && section && (section->sh_flags & SHF_EXECINSTR) &&
	       symbol->st_value - symbols->low < symbols->span;
}

static void measure_code(TallySymbols *symbols)
{
	const Elf64_Shdr *section;
	uint64_t low = UINT64_MAX, high = 0;

	for (size_t i = 0; (section = tally_elf_section(symbols->elf, i)); i++) {
		if (section->sh_flags & SHF_EXECINSTR) {
			low = MIN(low, section->sh_addr);
			high = MAX(high, section->sh_addr + section->sh_size);
		}
	}
	symbols->low = low;
	symbols->span = high > low ? high - low : 0;
}

static struct details details_of(const Elf64_Sym *symbol)
{
	return (struct details){ symbol->st_name, MIN(symbol->st_size, MAX_SYMBOL_SIZE),
				 ELF64_ST_BIND(symbol->st_info) == STB_LOCAL };
}

/* Without entries, counts each bucket's functions. With them, fills each bucket from its end. */
static void scan_table(TallySymbols *symbols)
{
	Elf64_Sym chunk[SYMBOLS_PER_READ];
	size_t got;

	for (uint32_t first = 0; (got = tally_elf_read_symbols(symbols->elf, symbols->table, first,
							       chunk, SYMBOLS_PER_READ));
	     first += got) {
		for (uint32_t i = 0; i < got; i++) {
			if (!is_function(symbols, &chunk[i]))
				continue;
			uint64_t offset = chunk[i].st_value - symbols->low;
			uint32_t *bucket = &symbols->buckets[offset >> symbols->bucket_bits];
			uint32_t within = offset & ((1U << symbols->bucket_bits) - 1);

			if (first + i < symbols->n_details)
				symbols->details[first + i] = details_of(&chunk[i]);
			if (!symbols->entries)
				++*bucket;
			else if (*bucket) /* the file may have changed since it was counted */
				symbols->entries[--*bucket] =
					within << symbols->number_bits | (first + i);
		}
	}
}

static int compare_entries(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static bool build_index(TallySymbols *symbols, size_t max_bytes)
{
	uint64_t most = symbols->table->sh_size / sizeof(Elf32_Sym);

	symbols->number_bits = g_bit_storage(most);
	if (symbols->number_bits > MAX_NUMBER_BITS || !symbols->span)
		return false;
	symbols->bucket_bits = MIN(32 - symbols->number_bits, MAX_BUCKET_BITS);
	symbols->n_buckets = (symbols->span >> symbols->bucket_bits) + 1;
	if (symbols->table->sh_size <= MAX_DETAILED_TABLE_BYTES)
		symbols->n_details = symbols->table->sh_size / sizeof(Elf64_Sym);
	if (tally_symbols_bytes(symbols) > max_bytes)
		return false;
	symbols->details = g_new0(struct details, symbols->n_details);
	symbols->buckets = g_new0(uint32_t, symbols->n_buckets + 1);
	scan_table(symbols);
	for (size_t i = 1; i <= symbols->n_buckets; i++)
		symbols->buckets[i] += symbols->buckets[i - 1];
	symbols->n_entries = symbols->buckets[symbols->n_buckets];
	if (!symbols->n_entries || tally_symbols_bytes(symbols) > max_bytes)
		return false;
	symbols->entries = g_new0(uint32_t, symbols->n_entries);
	scan_table(symbols);
	for (size_t i = 0; i < symbols->n_buckets; i++) {
		if (symbols->buckets[i] > symbols->buckets[i + 1])
			return false;
		qsort(symbols->entries + symbols->buckets[i],
		      symbols->buckets[i + 1] - symbols->buckets[i], sizeof(uint32_t),
		      compare_entries);
	}
	return true;
}

TallySymbols *tally_symbols_new(const TallyElf *elf, uint32_t type, size_t max_bytes)
{
	g_autoptr(TallySymbols) symbols = g_new0(TallySymbols, 1);
	const Elf64_Shdr *section;

	symbols->elf = elf;
	for (size_t i = 0; !symbols->table && (section = tally_elf_section(elf, i)); i++)
		if (section->sh_type == type)
			symbols->table = section;
	/* In an object file each section starts at 0, so its symbols have no addresses. */
	if (!symbols->table || tally_elf_header(elf)->e_type == ET_REL)
		return NULL;
	symbols->strings = tally_elf_section(elf, symbols->table->sh_link);
	measure_code(symbols);
	return build_index(symbols, max_bytes) ? g_steal_pointer(&symbols) : NULL;
}

void tally_symbols_free(TallySymbols *symbols)
{
	if (!symbols)
		return;
	g_free(symbols->buckets);
	g_free(symbols->entries);
	g_free(symbols->details);
	g_free(symbols);
}

size_t tally_symbols_bytes(const TallySymbols *symbols)
{
	return sizeof(*symbols) + symbols->n_details * sizeof(struct details) +
	       (symbols->n_buckets + symbols->n_entries) * sizeof(uint32_t);
}

/* How many of the sorted `values` are at most `limit`. */
static size_t count_up_to(const uint32_t *values, size_t count, uint32_t limit)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;

		if (values[middle] <= limit)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

static uint64_t start_of(const TallySymbols *symbols, size_t position)
{
	uint64_t bucket = count_up_to(symbols->buckets, symbols->n_buckets, position) - 1;

	return symbols->low + (bucket << symbols->bucket_bits) +
	       (symbols->entries[position] >> symbols->number_bits);
}

/* Lower is better: `malloc` before `__libc_malloc`, and that before `__GI___libc_malloc`. */
static uint64_t rank_of(struct details details, const char *name)
{
	uint64_t sizeless = !details.size, local = details.is_local;

	return sizeless << 33 | local << 32 | strspn(name, "_") << 16 | strlen(name);
}

static uint32_t number_of(const TallySymbols *symbols, size_t position)
{
	return symbols->entries[position] & ((1U << symbols->number_bits) - 1);
}

static bool find_details(const TallySymbols *symbols, size_t position, struct details *details)
{
	uint32_t number = number_of(symbols, position);
	Elf64_Sym entry;

	if (number < symbols->n_details)
		*details = symbols->details[number];
	else if (tally_elf_read_symbols(symbols->elf, symbols->table, number, &entry, 1))
		*details = details_of(&entry);
	else
		return false;
	return true;
}

struct search {
	uint64_t address;
	uint64_t start; /* of the entry that is being considered */
	uint64_t best_rank;
};

/* Makes the entry at `position` the answer, if it covers the address and outranks the best. */
static void consider(const TallySymbols *symbols, size_t position, struct search *search,
		     struct tally_symbol *symbol)
{
	char name[TALLY_MAX_STRING_BYTES];
	struct details details;

	if (!find_details(symbols, position, &details) ||
	    search->address - search->start >= MAX(details.size, 1U) ||
	    !tally_elf_read_name(symbols->elf, symbols->strings, details.name, name) ||
	    (name[0] == '$' && !details.size)) /* Arm's marks for code and data */
		return;
	*strchrnul(name + 1, '@') = '\0';

	uint64_t rank = rank_of(details, name);

	if (rank > search->best_rank ||
	    (rank == search->best_rank && strcmp(name, symbol->name) > 0))
		return;
	search->best_rank = rank;
	symbol->start = search->start;
	symbol->size = details.size;
	g_strlcpy(symbol->name, name, sizeof(symbol->name));
}

/* How many entries start at or before the address. 0 if it is outside the code. */
static size_t count_before(const TallySymbols *symbols, uint64_t address)
{
	uint64_t offset = address - symbols->low;

	if (offset >= symbols->span)
		return 0;
	const uint32_t *bucket = &symbols->buckets[offset >> symbols->bucket_bits];
	uint64_t within = offset & ((1U << symbols->bucket_bits) - 1);

	return bucket[0] + count_up_to(symbols->entries + bucket[0], bucket[1] - bucket[0],
				       ((within + 1) << symbols->number_bits) - 1);
}

bool tally_symbols_find(const TallySymbols *symbols, uint64_t address, struct tally_symbol *symbol)
{
	size_t position = count_before(symbols, address);
	struct search search = { address, UINT64_MAX, UINT64_MAX };
	unsigned starts = 0;

	for (unsigned tried = 0; position-- > 0 && tried < MAX_CANDIDATES; tried++) {
		uint64_t next = start_of(symbols, position);

		/* A label inside a function does not end the search for that function. */
		if (next != search.start &&
		    ((search.best_rank != UINT64_MAX && symbol->size) || starts++ == MAX_ENCLOSING))
			break;
		search.start = next;
		consider(symbols, position, &search, symbol);
	}
	return search.best_rank != UINT64_MAX;
}

bool tally_symbols_find_sizeless(const TallySymbols *symbols, uint64_t address,
				 struct tally_symbol *symbol)
{
	size_t position = count_before(symbols, address);
	const Elf64_Shdr *section;
	Elf64_Sym entry;

	return position-- && symbols->table->sh_type == SHT_SYMTAB &&
	       tally_elf_read_symbols(symbols->elf, symbols->table, number_of(symbols, position),
				      &entry, 1) &&
	       (section = tally_elf_section(symbols->elf, entry.st_shndx)) &&
	       address - section->sh_addr < section->sh_size &&
	       tally_symbols_find(symbols, entry.st_value, symbol) && !symbol->size;
}

bool tally_symbols_next(const TallySymbols *symbols, size_t *position, struct tally_symbol *symbol)
{
	while (*position < symbols->n_entries) {
		uint64_t start = start_of(symbols, (*position)++);

		if (*position < symbols->n_entries && start_of(symbols, *position) == start)
			continue;
		if (tally_symbols_find(symbols, start, symbol) && symbol->start == start)
			return true;
	}
	return false;
}
