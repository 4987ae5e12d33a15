/*
 * The table that Go's runtime prints its own tracebacks from, laid out as in its runtime/symtab.go.
 * It names each function, and gives the size of its frame at each address.
 */
#include "tally/elf/elf.h"

#include "tally/base/cursor.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define HEADER_BYTES 72
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define MAX_SEARCH_BYTES (64 * MIB)
#define SEARCH_WORDS 2048
#define RELOCATION_WORDS 3
#define MAX_DELTAS_BYTES (4 * KIB)

struct TallyGoTable {
	const TallyElf *elf;
	unsigned instruction_bytes;
	unsigned flag_offset; /* in a function's record */
	uint64_t n_functions, text;
	uint32_t text_bytes;
	Elf64_Shdr names;
	uint64_t deltas, functions; /* file offsets */
};

struct function {
	uint64_t start, size;
	uint32_t name, deltas;
	uint8_t flags;
};

/* One of the sorted pairs that lead from an address to a function's record. */
struct pair {
	uint32_t start, record;
};

static bool read_pairs(const TallyGoTable *table, uint64_t first, struct pair *pairs, size_t count)
{
	size_t size = count * sizeof(*pairs);

	return tally_elf_read(table->elf, table->functions + first * sizeof(*pairs), pairs, size) ==
	       size;
}

/*
 * The runtime's moduledata has the end of Go's code, and next its start. The two may be in place,
 * or be the addends of two relocations, which have `stride` words each.
 */
static uint64_t search_text(const TallyGoTable *table, const char *name, size_t stride)
{
	const Elf64_Shdr *section = tally_elf_section_named(table->elf, name);
	const Elf64_Shdr *text = tally_elf_section_named(table->elf, ".text");
	uint64_t words[SEARCH_WORDS + RELOCATION_WORDS];

	for (uint64_t at = 0; section && text && at < MIN(section->sh_size, MAX_SEARCH_BYTES);
	     at += 8 * SEARCH_WORDS) {
		size_t got = tally_elf_read(table->elf, section->sh_offset + at, words,
					    MIN(sizeof(words), section->sh_size - at));

		for (const uint64_t *start = words + stride; start < words + got / 8; start++)
			if (*(start - stride) - *start == table->text_bytes &&
			    *start - text->sh_addr < text->sh_size)
				return *start;
	}
	return 0;
}

/* The header may leave the start to a relocation, and from Go 1.26 it has none. */
static uint64_t infer_text(const TallyGoTable *table)
{
	return search_text(table, ".go.module", 1) ?: search_text(table, ".rela.dyn", RELOCATION_WORDS)
		       ?: search_text(table, ".rela", RELOCATION_WORDS)
		       ?: search_text(table, ".noptrdata", 1);
}

static bool read_header(TallyGoTable *table, uint64_t offset)
{
	uint8_t raw[HEADER_BYTES];
	struct cursor header =
		cursor_over(raw, tally_elf_read(table->elf, offset, raw, sizeof(raw)));
	uint32_t magic = cursor_u32(&header);
	uint16_t padding = cursor_u16(&header);
	struct pair end;

	table->instruction_bytes = cursor_u8(&header);
	if ((magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20) || padding ||
	    cursor_u8(&header) != 8)
		return false;
	table->flag_offset = magic == MAGIC_GO_1_18 ? 37 : 41;
	table->n_functions = cursor_u64(&header);
	cursor_u64(&header); /* the number of source files */
	table->text = cursor_u64(&header);
	table->names.sh_offset = offset + cursor_u64(&header);
	table->names.sh_size = offset + cursor_u64(&header) - table->names.sh_offset;
	cursor_u64(&header); /* their names */
	table->deltas = offset + cursor_u64(&header);
	table->functions = offset + cursor_u64(&header);
	if (header.failed || table->n_functions - 1 >= UINT32_MAX ||
	    !read_pairs(table, table->n_functions, &end, 1))
		return false;
	table->text_bytes = end.start;
	if (!table->text)
		table->text = infer_text(table);
	return table->text != 0;
}

/* An external linker folds the table of a position-independent program into another section. */
static bool search_header(TallyGoTable *table, const Elf64_Shdr *section)
{
	uint64_t words[SEARCH_WORDS];

	for (uint64_t at = 0; section && at < MIN(section->sh_size, MAX_SEARCH_BYTES);
	     at += sizeof(words)) {
		uint64_t offset = section->sh_offset + at;
		size_t got = tally_elf_read(table->elf, offset, words, sizeof(words)) / 8;
		unsigned tried = 0;

		for (size_t i = 0; i < got && tried < 4; i++) {
			if ((words[i] & 0xff00fffffffffffe) != (8ULL << 56 | MAGIC_GO_1_18))
				continue;
			if (read_header(table, offset + 8 * i))
				return true;
			tried++;
		}
	}
	return false;
}

TallyGoTable *tally_go_table_new(const TallyElf *elf)
{
	TallyGoTable table = { .elf = elf };
	const Elf64_Shdr *own = tally_elf_section_named(elf, ".gopclntab");

	if (!own)
		own = tally_elf_section_named(elf, ".data.rel.ro.gopclntab");
	bool found =
		own ? read_header(&table, own->sh_offset)
		    : tally_elf_section_named(elf, ".go.buildinfo") &&
				search_header(&table, tally_elf_section_named(elf, ".data.rel.ro"));

	return found ? g_memdup2(&table, sizeof(table)) : NULL;
}

void tally_go_table_free(TallyGoTable *table)
{
	g_free(table);
}

static bool find_function(const TallyGoTable *table, uint64_t address, struct function *function)
{
	uint64_t offset = address - table->text, low = 0, high = table->n_functions;
	struct pair pairs[256];
	uint8_t raw[44];

	if (offset >= table->text_bytes)
		return false;
	while (high - low >= G_N_ELEMENTS(pairs)) {
		uint64_t middle = (low + high) / 2;

		if (!read_pairs(table, middle, pairs, 1))
			return false;
		*(pairs[0].start <= offset ? &low : &high) = middle;
	}
	if (!read_pairs(table, low, pairs, high - low + 1) || pairs[0].start > offset)
		return false;
	const struct pair *pair = pairs;

	while (pair + 1 < pairs + (high - low) && pair[1].start <= offset)
		pair++;
	if (pair[1].start <= offset || tally_elf_read(table->elf, table->functions + pair->record,
						      raw, sizeof(raw)) != sizeof(raw))
		return false;
	struct cursor record = cursor_over(raw, sizeof(raw));

	if (cursor_u32(&record) != pair->start)
		return false;
	function->start = table->text + pair->start;
	function->size = pair[1].start - pair->start;
	function->name = cursor_u32(&record);
	cursor_u64(&record); /* the size of its arguments, and its deferreturn */
	function->deltas = cursor_u32(&record);
	function->flags = raw[table->flag_offset];
	return true;
}

bool tally_go_table_find(const TallyGoTable *table, uint64_t address, struct tally_symbol *symbol)
{
	struct function function;

	if (!find_function(table, address, &function))
		return false;
	symbol->start = function.start;
	symbol->size = function.size;
	return tally_elf_read_name(table->elf, &table->names, function.name, symbol->name);
}

bool tally_go_table_frame(const TallyGoTable *table, uint64_t address, struct tally_go_frame *frame)
{
	struct function function;
	uint8_t raw[MAX_DELTAS_BYTES];

	if (!find_function(table, address, &function) || !function.deltas)
		return false;
	/* Pairs of varints: a zigzag change of the value, and for how many instructions. */
	struct cursor deltas = cursor_over(
		raw, tally_elf_read(table->elf, table->deltas + function.deltas, raw, sizeof(raw)));
	uint32_t value = UINT32_MAX;

	for (uint64_t end = function.start; end <= address;) {
		uint32_t change = (uint32_t)cursor_varint(&deltas);

		if (deltas.failed || (!change && end != function.start))
			return false;
		value += -(change & 1) ^ (change >> 1);
		end += cursor_varint(&deltas) * table->instruction_bytes;
	}
	*frame = (struct tally_go_frame){ .start = function.start,
					  .sp_delta = value,
					  .outermost = function.flags & FLAG_TOP_FRAME,
					  .switches_stacks = function.flags & FLAG_WRITES_SP };
	return value <= INT32_MAX / 2;
}
