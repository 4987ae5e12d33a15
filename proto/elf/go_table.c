/*
 * The table that Go's runtime prints its own tracebacks from, laid out as in its runtime/symtab.go.
 * It names each function, and gives the size of its frame at each address.
 */
#include "proto/elf/go_table.h"

#include "tally/base/cursor.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1
#define HEADER_BYTES 72
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define MAX_SEARCH_BYTES (64 * MIB)
#define SEARCH_WORDS 2048
#define RELOCATION_WORDS 3
#define VALUES_CHUNK_BYTES KIB
#define MAX_VALUES_BYTES (256 * KIB) /* of one table of one function */
#define MAX_PAIR_BYTES 10
#define RECORD_BYTES 128
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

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
 * or be the addends of two relocations, which have `stride` words each. Gives the words from the
 * start on.
 */
static bool search_module(const TallyGoTable *table, const char *name, size_t stride,
			  uint64_t module[GO_MODULE_WORDS])
{
	const Elf64_Shdr *section = tally_elf_section_named(table->elf, name);
	const Elf64_Shdr *text = tally_elf_section_named(table->elf, ".text");
	uint64_t words[SEARCH_WORDS + RELOCATION_WORDS];

	for (uint64_t at = 0; section && text && at < MIN(section->sh_size, MAX_SEARCH_BYTES);
	     at += 8 * SEARCH_WORDS) {
		size_t got = tally_elf_read(table->elf, section->sh_offset + at, words,
					    MIN(sizeof(words), section->sh_size - at));

		for (size_t i = stride; i < got / 8; i++) {
			if (words[i - stride] - words[i] != table->text_bytes ||
			    words[i] - text->sh_addr >= text->sh_size ||
			    (table->text && words[i] != table->text))
				continue;
			got = tally_elf_read(table->elf, section->sh_offset + at + 8 * i, words,
					     8 * stride * GO_MODULE_WORDS);
			for (size_t word = 0; word * stride < got / 8; word++)
				module[word] = words[word * stride];
			return true;
		}
	}
	return false;
}

static void read_module(TallyGoTable *table)
{
	uint64_t module[GO_MODULE_WORDS] = { 0 };

	if (!search_module(table, ".go.module", 1, module) &&
	    !search_module(table, ".rela.dyn", RELOCATION_WORDS, module) &&
	    !search_module(table, ".rela", RELOCATION_WORDS, module) &&
	    !search_module(table, ".noptrdata", 1, module))
		return;
	/* The header may leave the start to a relocation, and from Go 1.26 it has none. */
	table->text = table->text ?: module[0];
	table->function_data = go_lines_find_data(table, module);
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
	table->is_1_18 = magic == MAGIC_GO_1_18;
	table->n_functions = cursor_u64(&header);
	cursor_u64(&header); /* the number of source files */
	table->text = cursor_u64(&header);
	table->names.sh_offset = offset + cursor_u64(&header);
	table->units = offset + cursor_u64(&header);
	table->names.sh_size = table->units - table->names.sh_offset;
	table->files.sh_offset = offset + cursor_u64(&header);
	table->values = offset + cursor_u64(&header);
	table->files.sh_size = table->values - table->files.sh_offset;
	table->functions = offset + cursor_u64(&header);
	if (header.failed || table->n_functions - 1 >= UINT32_MAX ||
	    !read_pairs(table, table->n_functions, &end, 1))
		return false;
	table->text_bytes = end.start;
	read_module(table);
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

	if (!found)
		return NULL;
	table.last = g_new0(struct go_function, 1);
	return g_memdup2(&table, sizeof(table));
}

void tally_go_table_free(TallyGoTable *table)
{
	if (table)
		g_free(table->last);
	g_free(table);
}

/* Of an array of `count` offsets that `record` is at the start of. */
static uint32_t take_offset(struct cursor *record, uint32_t count, uint32_t index, uint32_t none)
{
	struct cursor item = *record;
	uint32_t offset;

	cursor_take(record, 4 * (uint64_t)count);
	cursor_take(&item, 4 * (uint64_t)index);
	offset = cursor_u32(&item);
	return index < count && !item.failed ? offset : none;
}

/* `pair` is followed by that of the next function. */
static bool read_function(const TallyGoTable *table, const struct pair *pair,
			  struct go_function *function)
{
	uint8_t raw[RECORD_BYTES];
	struct cursor record = cursor_over(
		raw, tally_elf_read(table->elf, table->functions + pair->record, raw, sizeof(raw)));
	uint32_t n_tables, n_data;

	if (cursor_u32(&record) != pair->start)
		return false;
	function->start = table->text + pair->start;
	function->size = pair[1].start - pair->start;
	function->name = cursor_u32(&record);
	cursor_u64(&record); /* the size of its arguments, and its deferreturn */
	function->sp_deltas = cursor_u32(&record);
	function->files = cursor_u32(&record);
	function->lines = cursor_u32(&record);
	n_tables = cursor_u32(&record);
	function->unit = cursor_u32(&record);
	function->start_line = table->is_1_18 ? 0 : cursor_u32(&record);
	cursor_u8(&record); /* its funcID */
	function->flags = cursor_u8(&record);
	cursor_u8(&record);
	n_data = cursor_u8(&record);
	if (record.failed)
		return false;
	function->inline_indexes = take_offset(&record, n_tables, PCDATA_INLINE_INDEX, 0);
	function->inlined_calls = take_offset(&record, n_data, FUNCDATA_INLINE_TREE, UINT32_MAX);
	return true;
}

bool go_table_function_number(const TallyGoTable *table, uint64_t number,
			      struct go_function *function)
{
	struct pair pairs[2];

	return number < table->n_functions && read_pairs(table, number, pairs, 2) &&
	       read_function(table, pairs, function);
}

bool go_table_function(const TallyGoTable *table, uint64_t address, struct go_function *function)
{
	uint64_t offset = address - table->text, low = 0, high = table->n_functions;
	struct pair pairs[256];

	if (address - table->last->start < table->last->size) {
		*function = *table->last;
		return true;
	}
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
	if (pair[1].start <= offset || !read_function(table, pair, function))
		return false;
	*table->last = *function;
	return true;
}

/* Such a table is pairs of varints: a zigzag change of the value, and for how many instructions. */
bool go_table_value(const TallyGoTable *table, const struct go_function *function, uint32_t offset,
		    uint64_t address, int32_t *value)
{
	uint8_t raw[VALUES_CHUNK_BYTES];
	struct cursor pairs = cursor_over("", 0);
	uint32_t sum = UINT32_MAX;
	uint64_t n_read = 0;

	if (!offset)
		return false;
	for (uint64_t end = function->start; end <= address;) {
		if (pairs.left < MAX_PAIR_BYTES) {
			n_read -= pairs.left;
			pairs = cursor_over(raw, tally_elf_read(table->elf,
								table->values + offset + n_read,
								raw, sizeof(raw)));
			n_read += pairs.left;
		}
		uint32_t change = (uint32_t)cursor_varint(&pairs);

		if (!change && end != function->start)
			return false;
		sum += -(change & 1) ^ (change >> 1);
		end += cursor_varint(&pairs) * table->instruction_bytes;
		if (pairs.failed || n_read > MAX_VALUES_BYTES)
			return false;
	}
	*value = (int32_t)sum;
	return true;
}

bool tally_go_table_find(const TallyGoTable *table, uint64_t address, struct tally_symbol *symbol)
{
	struct go_function function;

	if (!go_table_function(table, address, &function))
		return false;
	symbol->start = function.start;
	symbol->size = function.size;
	return tally_elf_read_name(table->elf, &table->names, function.name, symbol->name);
}

bool tally_go_table_frame(const TallyGoTable *table, uint64_t address, struct tally_go_frame *frame)
{
	struct go_function function;
	int32_t delta;

	if (!go_table_function(table, address, &function) ||
	    !go_table_value(table, &function, function.sp_deltas, address, &delta))
		return false;
	*frame = (struct tally_go_frame){ .start = function.start,
					  .sp_delta = delta,
					  .outermost = function.flags & FLAG_TOP_FRAME,
					  .switches_stacks = function.flags & FLAG_WRITES_SP };
	return frame->sp_delta <= INT32_MAX / 2;
}
