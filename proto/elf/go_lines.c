/* Source lines and inlined calls from Go's table, as in its runtime/symtabinl.go. */
#include "proto/elf/go_table.h"
#include "tally/base/cursor.h"

#define FIRST_DATA_WORD 16 /* where moduledata had `gofunc` in Go 1.18. It has only moved up */
#define PROBES 8
#define MAX_PROBED_FUNCTIONS 1024
#define CALL_BYTES 16
#define CALL_BYTES_1_18 20

struct inlined_call {
	uint32_t name, start_line;
	uint32_t call_offset; /* of an instruction whose line is that of the call */
};

static bool read_call(const TallyGoTable *table, uint64_t data, const struct go_function *function,
		      uint32_t index, struct inlined_call *call)
{
	size_t size = table->is_1_18 ? CALL_BYTES_1_18 : CALL_BYTES;
	uint8_t raw[CALL_BYTES_1_18];

	if (!data || function->inlined_calls == UINT32_MAX)
		return false;
	struct cursor record = cursor_over(
		raw, tally_elf_read_address(
			     table->elf, data + function->inlined_calls + index * size, raw, size));

	cursor_take(&record, table->is_1_18 ? 12 : 4);
	call->name = cursor_u32(&record);
	call->call_offset = cursor_u32(&record);
	call->start_line = table->is_1_18 ? 0 : cursor_u32(&record);
	return !record.failed && call->name < table->names.sh_size &&
	       call->call_offset < function->size;
}

/* Whether the function's first inlined call would lead to the start of a name. */
static bool looks_like_data(const TallyGoTable *table, uint64_t data,
			    const struct go_function *function)
{
	struct inlined_call call;
	char around[2];

	return read_call(table, data, function, 0, &call) && call.name &&
	       tally_elf_read(table->elf, table->names.sh_offset + call.name - 1, around, 2) == 2 &&
	       !around[0] && around[1];
}

/* Releases add fields to moduledata without a new magic number, so the field is known by its use.
 */
uint64_t go_lines_find_data(const TallyGoTable *table, const uint64_t module[GO_MODULE_WORDS])
{
	struct go_function probes[PROBES];
	size_t n_probes = 0;

	for (uint64_t i = 0; n_probes < PROBES && i < MAX_PROBED_FUNCTIONS &&
			     go_table_function_number(table, i, &probes[n_probes]);
	     i++)
		n_probes += probes[n_probes].inlined_calls != UINT32_MAX;
	for (size_t word = FIRST_DATA_WORD; n_probes && word < GO_MODULE_WORDS; word++) {
		size_t n_right = 0;

		for (size_t i = 0; i < n_probes; i++)
			n_right += looks_like_data(table, module[word], &probes[i]);
		if (4 * n_right >= 3 * n_probes)
			return module[word];
	}
	return 0;
}

static bool read_file(const TallyGoTable *table, const struct go_function *function,
		      uint64_t address, char file[TALLY_MAX_STRING_BYTES])
{
	int32_t number;
	uint32_t name;

	return go_table_value(table, function, function->files, address, &number) && number >= 0 &&
	       tally_elf_read(table->elf, table->units + 4 * ((uint64_t)function->unit + number),
			      &name, sizeof(name)) == sizeof(name) &&
	       tally_elf_read_name(table->elf, &table->files, name, file);
}

bool tally_go_table_line(const TallyGoTable *table, uint64_t address, struct tally_go_line *line)
{
	struct go_function function;
	struct inlined_call call;
	int32_t number, index = -1;

	if (!go_table_function(table, address, &function) ||
	    !go_table_value(table, &function, function.lines, address, &number) || number <= 0 ||
	    !read_file(table, &function, address, line->file) ||
	    (function.inline_indexes &&
	     !go_table_value(table, &function, function.inline_indexes, address, &index)))
		return false;
	line->line = number;
	line->start_line = function.start_line;
	line->call_address = 0;
	line->inlined_name[0] = '\0';
	if (index < 0) {
		/* A function's first instruction has the line of its `func`. */
		if (table->is_1_18 &&
		    go_table_value(table, &function, function.lines, function.start, &number))
			line->start_line = MAX(number, 0);
		return true;
	}
	if (!read_call(table, table->function_data, &function, index, &call))
		return false;
	line->start_line = call.start_line;
	line->call_address = function.start + call.call_offset;
	return tally_elf_read_name(table->elf, &table->names, call.name, line->inlined_name);
}
