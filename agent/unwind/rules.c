#include "agent/unwind/rules.h"

#include "agent/unwind/arm64.h"
#include "agent/unwind/inference.h"
#include "agent/unwind/x86.h"

#define MAX_ENTRY_CODE_BYTES 64
#define LANDING_PAD "\xf3\x0f\x1e\xfa" /* endbr64 */
#define ARM64_PLT_HEADER_BYTES 32
/* A trampoline is returned to, so its unwind entry begins one `nop` before it. */
#define TRAMPOLINE_PADDING_BYTES (MACHINE == EM_X86_64 ? 1 : 4)

/* The code around a return address, with zeros for what is not in the file. */
struct call_site {
	uint64_t return_address;
	uint8_t before[8], after[8];
};

struct Rules {
	const TallyElf *elf;
	const TallyGoTable *go;
	const TallySymbols *symbols;
	Cfi *tables[2];
	struct call_site latest; /* whoever asks for its rule asks next whether it follows a call */
};

struct found {
	struct rule rule;
	uint64_t start;
};

Rules *rules_new(const TallyElf *elf, const TallyElf *debug, const TallyGoTable *go,
		 const TallySymbols *symbols, CfiCache *cache, size_t max_bytes)
{
	Rules *rules = g_new0(Rules, 1);
	const Elf64_Ehdr *header = tally_elf_header(elf);

	if (header->e_machine != MACHINE || header->e_ident[EI_CLASS] != ELFCLASS64)
		return rules;
	rules->elf = elf;
	rules->go = go;
	rules->symbols = symbols;
	rules->tables[0] = cfi_open_eh_frame(elf, cache, max_bytes / 2);
	/* Go's .debug_frame is large, and says less than its own table. */
	if (!go)
		rules->tables[1] = cfi_open_debug_frame(elf, cache, max_bytes / 2);
	if (!go && !rules->tables[1] && debug)
		rules->tables[1] = cfi_open_debug_frame(debug, cache, max_bytes / 2);
	return rules;
}

void rules_free(Rules *rules)
{
	for (size_t i = 0; rules && i < G_N_ELEMENTS(rules->tables); i++)
		cfi_free(rules->tables[i]);
	g_free(rules);
}

size_t rules_bytes(const Rules *rules)
{
	size_t bytes = sizeof(*rules);

	for (size_t i = 0; i < G_N_ELEMENTS(rules->tables); i++)
		bytes += rules->tables[i] ? cfi_bytes(rules->tables[i]) : 0;
	return bytes;
}

bool rules_find_entry(Rules *rules, uint64_t address, struct cfi_entry *entry)
{
	for (size_t i = 0; i < G_N_ELEMENTS(rules->tables); i++)
		if (rules->tables[i] && cfi_find(rules->tables[i], address, entry))
			return true;
	return false;
}

/* It is called before its caller has a frame, so frame pointers would skip that caller. */
static bool grows_go_stack(const Rules *rules, struct code_point point)
{
	struct tally_symbol function;

	return tally_go_table_find(rules->go, point.address, &function) &&
	       g_str_equal(function.name, "runtime.morestack");
}

static bool from_go_table(Rules *rules, struct code_point point, struct found *found)
{
	struct tally_go_frame frame;

	if (!rules->go || !tally_go_table_frame(rules->go, point.address, &frame))
		return false;
	int32_t delta = (int32_t)frame.sp_delta;
	struct rule *rule = &found->rule;

	found->start = frame.start;
	if (frame.switches_stacks && grows_go_stack(rules, point)) {
		rule->kind = RULE_OTHER_STACK;
	} else if (frame.outermost || frame.switches_stacks) {
		rule->kind = frame.outermost ? RULE_ROOT : RULE_NONE;
	} else if (MACHINE == EM_X86_64) {
		*rule = rule_simple(REGISTER_SP, delta + 8);
		rule_set_slot(rule, SLOT_RETURN, -8);
		rule->framed = delta && rule_set_slot(rule, SLOT_FP, -16);
	} else {
		/* The link register is at the bottom of the frame, the frame pointer below. */
		*rule = rule_simple(REGISTER_SP, delta);
		rule->framed = delta && rule_set_slot(rule, SLOT_RETURN, -delta) &&
			       rule_set_slot(rule, SLOT_FP, -delta - 8);
		if (delta && !rule->framed)
			rule->kind = RULE_NONE;
	}
	rule->is_preemptible = true;
	return true;
}

static bool code_is(const Rules *rules, uint64_t address, const char *expected, size_t size)
{
	char code[16];

	return tally_elf_read_address(rules->elf, address, code, size) == size &&
	       memcmp(code, expected, size) == 0;
}

static uint64_t skip_landing_pad(const Rules *rules, uint64_t address)
{
	return address + (code_is(rules, address, LANDING_PAD, 4) ? 4 : 0);
}

/* Whether the code there calls rt_sigreturn. */
static bool is_trampoline(const Rules *rules, uint64_t address)
{
	return MACHINE == EM_X86_64 ? code_is(rules, address, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9)
				    : code_is(rules, address, "\x68\x11\x80\xd2\x01\0\0\xd4", 8);
}

/* musl's trampoline and that of the arm64 vDSO have no unwind entry. */
static bool from_signal_trampoline(Rules *rules, struct code_point point, struct found *found)
{
	if (!is_trampoline(rules, point.address + point.returned))
		return false;
	found->rule.kind = RULE_SIGNAL;
	return true;
}

/*
 * Nor has the entry of the x86-64 dynamic loader, or of a musl program. A library may give any
 * address as its entry, so it must begin as one does: by clearing rbp, or by passing on rsp.
 */
static bool from_entry_point(Rules *rules, struct code_point point, struct found *found)
{
	uint64_t start = tally_elf_header(rules->elf)->e_entry;
	uint64_t first = skip_landing_pad(rules, start);
	struct cfi_entry entry;

	if (MACHINE != EM_X86_64 || point.address - start >= MAX_ENTRY_CODE_BYTES ||
	    !(code_is(rules, first, "\x48\x31\xed", 3) || code_is(rules, first, "\x31\xed", 2) ||
	      code_is(rules, first, "\x48\x89\xe7", 3)) ||
	    rules_find_entry(rules, start, &entry))
		return false;
	*found = (struct found){ .rule.kind = RULE_ROOT, .start = start };
	return true;
}

/*
 * Nor has musl's clone(), in which a thread begins with `xor ebp, ebp; pop rdi; call r9`, or with
 * `ldp x1, x0, [sp], #16; blr x1`.
 */
static bool from_thread_entry(Rules *rules, struct code_point point, struct found *found)
{
	uint64_t pc = point.address + 1;

	if (!point.returned ||
	    (MACHINE == EM_X86_64 ? !code_is(rules, pc - 6, "\x31\xed\x5f\x41\xff\xd1", 6)
				  : !code_is(rules, pc - 8, "\xe1\x03\xc1\xa8\x20\0\x3f\xd6", 8)))
		return false;
	found->rule.kind = RULE_ROOT;
	return true;
}

static const struct call_site *call_site_at(Rules *rules, uint64_t return_address)
{
	struct call_site *site = &rules->latest;
	uint8_t code[sizeof(site->before) + sizeof(site->after)] = { 0 };

	if (site->return_address == return_address)
		return site;
	tally_elf_read_address(rules->elf, return_address - sizeof(site->before), code,
			       sizeof(code));
	site->return_address = return_address;
	memcpy(site->before, code, sizeof(site->before));
	memcpy(site->after, code + sizeof(site->before), sizeof(site->after));
	return site;
}

/*
 * No call starts a coroutine. Its first function returns to the start of glibc's __start_context,
 * which is `mov rsp, rbx`, or to Boost's `xor rdi, rdi; call _exit`.
 */
static bool from_coroutine_exit(Rules *rules, struct code_point point, struct found *found)
{
	if (MACHINE != EM_X86_64 || !point.returned)
		return false;

	const uint8_t *code = call_site_at(rules, point.address + 1)->after;

	code += memcmp(code, LANDING_PAD, 4) ? 0 : 4;
	if ((memcmp(code, "\x48\x89\xdc", 3) != 0 && memcmp(code, "\x48\x31\xff\xe8", 4) != 0) ||
	    rules_follows_call(rules, point.address + 1))
		return false;
	*found = (struct found){ .rule.kind = RULE_ROOT, .start = point.address };
	return true;
}

static bool from_unwind_table(Rules *rules, struct code_point point, struct found *found)
{
	struct rule *rule = &found->rule;
	struct cfi_entry entry;
	struct cfi_row row;

	if (!rules_find_entry(rules, point.address, &entry))
		return false;
	found->start = entry.start;
	/* Coroutine libraries also mark frames as signal frames, without the kernel's layout. */
	if (entry.signal && is_trampoline(rules, entry.start + TRAMPOLINE_PADDING_BYTES))
		rule->kind = RULE_SIGNAL;
	else if (row_at(&entry, point.address, &row))
		*rule = row_to_rule(&entry, &row);
	rule->in_body = rule->kind == RULE_SIMPLE && point.address + 1 - entry.start < entry.size &&
			(rule->cfa_register != REGISTER_SP || rule->cfa_offset > 8);
	/* A coroutine's exit can have an entry, or begin where that of another function ends. */
	if (!rule->in_body)
		from_coroutine_exit(rules, point, found);
	return rule->kind != RULE_NONE;
}

static bool from_arm64_plt(Rules *rules, struct code_point point, struct found *found)
{
	const Elf64_Shdr *plt =
		MACHINE == EM_AARCH64 ? tally_elf_section_named(rules->elf, ".plt") : NULL;

	if (!plt || point.address - plt->sh_addr >= plt->sh_size ||
	    point.address - plt->sh_addr < ARM64_PLT_HEADER_BYTES)
		return false;
	found->rule = rule_simple(REGISTER_SP, 0);
	return true;
}

static bool from_epilogue(Rules *rules, struct code_point point, struct found *found)
{
	return (MACHINE == EM_X86_64 ? x86_infer_from_epilogue : arm64_infer_from_epilogue)(
		rules->elf, point.address + point.returned, point.returned, &found->rule);
}

/* A function's cold part has a symbol too, but begins inside the frame. */
static bool from_prologue(Rules *rules, struct code_point point, struct found *found)
{
	struct tally_symbol function;

	return MACHINE == EM_X86_64 && rules->symbols &&
	       tally_symbols_find(rules->symbols, point.address, &function) &&
	       !strstr(function.name, ".cold") &&
	       x86_infer_from_prologue(rules->elf, &function, point.address, &found->rule);
}

/* The first that answers is believed. Where none does, the frame pointer is tried. */
static bool (*const sources[])(Rules *, struct code_point, struct found *) = {
	from_go_table,		from_unwind_table, from_coroutine_exit,
	from_signal_trampoline, from_entry_point,  from_thread_entry,
	from_arm64_plt,		from_epilogue,	   from_prologue,
};

struct rule rules_find(Rules *rules, struct code_point point, uint64_t *start)
{
	struct found found = { .start = point.address };

	for (size_t i = 0; rules->elf && i < G_N_ELEMENTS(sources); i++)
		if (sources[i](rules, point, &found))
			break;
	*start = found.start;
	return found.rule;
}

bool rules_follows_call(Rules *rules, uint64_t return_address)
{
	if (!rules->elf)
		return true;

	const size_t length = sizeof(rules->latest.before);
	const uint8_t *code = call_site_at(rules, return_address)->before;

	if (MACHINE == EM_AARCH64) {
		struct cursor last = cursor_over(code + 4, 4);

		return arm64_is_call(cursor_u32(&last));
	}
	for (size_t size = 2; size <= length; size++) {
		struct x86_instruction in;

		if (x86_decode(cursor_over(code + length - size, size), &in) && in.size == size &&
		    (in.opcode == 0xe8 || (in.opcode == 0xff && in.reg == 2)))
			return true;
	}
	return false;
}
