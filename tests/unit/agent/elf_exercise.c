#include "tests/unit/agent/elf_exercise.h"

#include "agent/stacks/go_lines.h"
#include "agent/symbols/names.h"
#include "agent/unwind/rules.h"

#define MAX_BYTES (256 * KIB)
#define PLACES_PER_SECTION 24

static void evaluate(Rules *rules, uint64_t address, GBytes *file)
{
	const struct stack_copy stack = { 0, g_bytes_get_data(file, NULL), g_bytes_get_size(file) };
	struct registers callee = { .known = UINT64_MAX }, caller;
	struct cfi_entry entry;
	struct cfi_row row;

	if (rules_find_entry(rules, address, &entry) && row_at(&entry, address, &row))
		row_apply(&entry, &row, &stack, &callee, &caller);
}

static void read_lines(const TallyGoTable *go, uint64_t address)
{
	GoLines *lines = go_lines_new();

	for (uint32_t id = go_lines_read(lines, go, address); id;) {
		const struct go_line *line = go_lines_get(lines, id);

		g_assert(line->line && *line->file && !line->caller == !*line->inlined_name);
		id = line->caller;
	}
	go_lines_free(lines);
}

static void check_start_line(void *context, const struct tally_start_line *function)
{
	g_assert(*function->name && strlen(function->unit) < MAX_BYTES && function->line);
}

unsigned elf_exercise(GBytes *file)
{
	g_autoptr(TallyElf) elf = tally_elf_from_bytes(file, NULL);
	const Elf64_Shdr *section;
	struct tally_symbol symbol;
	unsigned named = 0;

	if (!elf)
		return 0;
	g_autoptr(TallyGoTable) go = tally_go_table_new(elf);
	g_autoptr(Names) names = names_new(elf, NULL, go, MAX_BYTES);
	g_autoptr(CfiCache) cache = cfi_cache_new();
	g_autoptr(Rules) rules =
		rules_new(elf, NULL, go, names_fullest_table(names), cache, MAX_BYTES);

	g_assert(strlen(tally_elf_id(elf)) < TALLY_ELF_ID_SIZE);
	g_assert(names_bytes(names) <= 2 * MAX_BYTES && rules_bytes(rules) <= 2 * MAX_BYTES);
	tally_elf_start_lines(elf, MAX_BYTES, check_start_line, NULL);
	for (size_t i = 0; i < 40 && (section = tally_elf_section(elf, i)); i++) {
		for (unsigned j = 0; (section->sh_flags & SHF_EXECINSTR) && j < PLACES_PER_SECTION;
		     j++) {
			uint64_t address =
				section->sh_addr + section->sh_size * j / PLACES_PER_SECTION;
			uint64_t start;

			rules_find(rules, (struct code_point){ address, j % 2 }, &start);
			rules_follows_call(rules, address);
			evaluate(rules, address, file);
			if (go)
				read_lines(go, address);
			if (names_find(names, address, start, &symbol)) {
				g_assert(symbol.name[0] &&
					 strlen(symbol.name) < sizeof(symbol.name));
				named++;
			}
		}
	}
	return named;
}
