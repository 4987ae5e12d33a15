/* The readers of ELF files, held against elfutils on this machine's own C library. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/unwind/expression.h"
#include "agent/unwind/inference.h"
#include "agent/unwind/rules.h"
#include "agent/unwind/x86.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/elf_exercise.h"

/* A Go table of one function with one inlined call, and the DWARF of two functions in C. */
#define GO_AND_DWARF "tests/fuzz/agent/elf.seeds/go-and-dwarf"

static struct {
	int fd;
	TallyElf *ours;
	Elf *theirs;
	Rules *rules;
	CfiCache *cache;
	const Elf64_Shdr *text;
} libc;

static int open_libc(void **state)
{
	Dl_info found;

	dladdr(stdin, &found);
	elf_version(EV_CURRENT);
	libc.fd = open(found.dli_fname, O_RDONLY);
	libc.ours = tally_elf_open(libc.fd, NULL);
	libc.theirs = elf_begin(libc.fd, ELF_C_READ, NULL);
	libc.rules = rules_new(libc.ours, NULL, NULL, NULL, libc.cache = cfi_cache_new(), MIB);
	libc.text = tally_elf_section_named(libc.ours, ".text");
	return 0;
}

static int close_libc(void **state)
{
	rules_free(libc.rules);
	cfi_cache_free(libc.cache);
	elf_end(libc.theirs);
	tally_elf_free(libc.ours);
	return close(libc.fd);
}

static uint64_t random_address(GRand *random)
{
	return libc.text->sh_addr + g_rand_int_range(random, 0, (int32_t)libc.text->sh_size);
}

static void assert_same_rule(Dwarf_Frame *frame, const struct rule *rule)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
	assert_int_equal(ops[0].atom, DW_OP_bregx);
	assert_int_equal(ops[0].number, rule->cfa_register);
	assert_int_equal(ops[0].number2, rule->cfa_offset);
	for (enum rule_slot slot = 0; slot < SLOTS; slot++) {
		dwarf_frame_register(frame, (int)rule_slot_register(slot), room, &ops, &count);
		assert_int_equal(count == 0, rule->slots[slot] == SLOT_UNCHANGED);
		if (count == 2)
			assert_int_equal(ops[1].number, 8 * rule->slots[slot]);
	}
}

static void rules_are_those_of_libdw(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	Dwarf_CFI *table = dwarf_getcfi_elf(libc.theirs);
	unsigned compared = 0;

	for (int i = 0; i < 20000; i++) {
		uint64_t address = random_address(random), start;
		struct rule rule = rules_find(libc.rules, (struct code_point){ address }, &start);
		struct cfi_entry entry;
		Dwarf_Frame *frame = NULL;

		assert_int_equal(dwarf_cfi_addrframe(table, address, &frame) == 0,
				 rules_find_entry(libc.rules, address, &entry));
		if (frame && rule.kind == RULE_SIMPLE) {
			assert_same_rule(frame, &rule);
			compared++;
		}
		free(frame);
	}
	dwarf_cfi_end(table);
	assert_true(compared > 19000);
}

static bool is_listed(uint64_t address, const char *name)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(libc.theirs, section));) {
		GElf_Shdr header;
		GElf_Sym symbol;

		gelf_getshdr(section, &header);
		for (int i = 0; header.sh_type == SHT_DYNSYM &&
				gelf_getsym(elf_getdata(section, NULL), i, &symbol);
		     i++)
			if (address - symbol.st_value < symbol.st_size &&
			    (!name || !strcmp(name, elf_strptr(libc.theirs, header.sh_link,
							       symbol.st_name))))
				return true;
	}
	return false;
}

static void a_symbol_covers_its_size_and_no_more(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	g_autoptr(TallySymbols) symbols = tally_symbols_new(libc.ours, SHT_DYNSYM, MIB);
	struct tally_symbol symbol;
	unsigned named = 0, plain = 0;

	for (int i = 0; i < 1500; i++) {
		uint64_t address = random_address(random);
		bool found = tally_symbols_find(symbols, address, &symbol);

		assert_int_equal(found, is_listed(address, found ? symbol.name : NULL));
		named += found;
	}
	assert_in_range(named, 100, 1400);
	for (size_t position = 0; tally_symbols_next(symbols, &position, &symbol);)
		plain += !strcmp(symbol.name, "malloc") + !strcmp(symbol.name, "free");
	assert_int_equal(plain, 2);
	assert_null(tally_symbols_new(libc.ours, SHT_DYNSYM, KIB));
}

struct agreement {
	unsigned same, other, none;
};

static void compare_inference(uint64_t pc, bool returned, struct agreement *agreement)
{
	uint64_t start;
	struct rule table =
		rules_find(libc.rules, (struct code_point){ pc - returned, returned }, &start);
	struct rule inferred;

	if (table.kind != RULE_SIMPLE)
		return;
	if (!x86_infer_from_epilogue(libc.ours, pc, returned, &inferred))
		agreement->none++;
	else if (inferred.cfa_register == table.cfa_register)
		++*(inferred.cfa_offset == table.cfa_offset ? &agreement->same : &agreement->other);
}

/* Decoding must also end exactly where each function does. */
static void inferred_rules_are_those_of_the_table(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	struct agreement agreement = { 0 };
	struct cfi_entry entry;

	if (MACHINE != EM_X86_64) {
		print_message("rules are inferred on x86-64 alone\n");
		skip();
	}
	for (int i = 0; i < 600; i++) {
		if (!rules_find_entry(libc.rules, random_address(random), &entry) || entry.signal)
			continue;
		uint64_t pc = entry.start;

		while (pc < entry.start + entry.size) {
			uint8_t code[X86_MAX_INSTRUCTION_BYTES];
			struct x86_instruction in;

			tally_elf_read_address(libc.ours, pc, code, sizeof(code));
			assert_true(x86_decode(cursor_over(code, sizeof(code)), &in));
			if (in.opcode != 0x11f && in.opcode != 0x90 && g_rand_int(random) % 20 == 0)
				compare_inference(pc + (in.opcode == 0xe8 ? in.size : 0),
						  in.opcode == 0xe8, &agreement);
			pc += in.size;
		}
		assert_int_equal(pc, entry.start + entry.size);
	}
	print_message("%u the same, %u other, %u none\n", agreement.same, agreement.other,
		      agreement.none);
	assert_true(agreement.same > 100 * agreement.other && agreement.same > 3 * agreement.none);
}

/* Returns how many of 2,000 damaged copies still name something. */
static unsigned exercise_damaged(const char *path)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(4);
	g_autofree char *whole = NULL;
	unsigned named = 0;
	size_t size;

	assert_true(g_file_get_contents(path, &whole, &size, NULL));
	for (int i = 0; i < 2000; i++) {
		size_t kept = i % 4 ? size : (size_t)g_rand_int_range(random, 1, (int32_t)size);
		uint8_t *bytes = g_memdup2(whole, kept);
		g_autoptr(GBytes) file = g_bytes_new_take(bytes, kept);

		for (int changes = i % 16; changes > 0; changes--)
			bytes[g_rand_int(random) % kept] = i % 3 ? g_rand_int(random) : 0xff;
		named += elf_exercise(file) > 0;
	}
	return named;
}

static void damaged_files_give_no_nonsense(void **state)
{
	assert_in_range(exercise_damaged("tests/fuzz/agent/elf.seeds/library"), 1000, 1600);
	assert_in_range(exercise_damaged(GO_AND_DWARF), 800, 1600);
}

static void list_start_line(void *out, const struct tally_start_line *function)
{
	g_string_append_printf(out, "%s %s:%u;", function->name, function->unit, function->line);
}

static void the_seed_reaches_inlined_calls_and_start_lines(void **state)
{
	int fd = open(GO_AND_DWARF, O_RDONLY);
	g_autoptr(TallyElf) elf = tally_elf_open(fd, NULL);
	g_autoptr(TallyGoTable) go = tally_go_table_new(elf);
	g_autoptr(GString) starts = g_string_new(NULL);
	uint64_t text = tally_elf_section_named(elf, ".text")->sh_addr;
	struct tally_go_line line;

	assert_true(tally_go_table_line(go, text + 20, &line));
	assert_string_equal(line.inlined_name, "main.inner");
	assert_true(line.line == 4 && line.start_line == 3 && line.call_address == text + 4);
	assert_true(tally_go_table_line(go, line.call_address, &line));
	assert_string_equal(line.file, "main.go");
	assert_true(line.line == 10 && line.start_line == 9 && !line.call_address);
	tally_elf_start_lines(elf, MIB, list_start_line, starts);
	assert_string_equal(starts->str, "next a.c:2;twice a.c:1;");
	close(fd);
}

static void constants_have_their_width_and_sign(void **state)
{
	const uint64_t expected[] = { 0xfe, -2, 0xfffe, -2, 0xfffffffe, -2, -2, -2 };

	for (unsigned i = 0; i < G_N_ELEMENTS(expected); i++) {
		uint8_t code[] = {
			DW_OP_const1u + i, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff
		};
		size_t size = 1 + (1U << i / 2);
		const struct expression_inputs none = { 0 };
		uint64_t value;

		assert_true(expression_evaluate(cursor_over(code, size), &none, &value));
		assert_int_equal(value, expected[i]);
		assert_false(expression_evaluate(cursor_over(code, size - 1), &none, &value));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_are_those_of_libdw),
		cmocka_unit_test(a_symbol_covers_its_size_and_no_more),
		cmocka_unit_test(inferred_rules_are_those_of_the_table),
		cmocka_unit_test(constants_have_their_width_and_sign),
		cmocka_unit_test(damaged_files_give_no_nonsense),
		cmocka_unit_test(the_seed_reaches_inlined_calls_and_start_lines),
	};

	return cmocka_run_group_tests(tests, open_libc, close_libc);
}
