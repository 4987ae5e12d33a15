/*
 * Each question is a BPF program that calls one helper. It is attached to nothing, and runs only
 * when the agent asks. Its arguments and its answer lie in a map of one element.
 */
#include "agent/symbols/kernel_lookup.h"

#include <bpf/bpf.h>

#include "agent/perf/descriptor.h"

#define HELPER_ARGUMENTS 5
#define IN_EXCHANGE(lookup, member)                                                                \
	{                                                                                          \
		offsetof(struct exchange, member), &(lookup)->exchange_fd                          \
	}

/* printk's format for "NAME+0xOFFSET/0xLENGTH", which " [MODULE]" may follow. */
static const char format[] = "%pS";

struct exchange {
	uint64_t address;
	char text[NAME_LIST_NAME_SIZE + 128];
};

struct KernelLookup {
	int exchange_fd, format_fd, program_fd;
};

/* A number, or an offset into the element of a map. */
struct argument {
	int32_t value;
	const int *map_fd;
};

static int create_map(size_t size, uint32_t flags)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = flags);

	return bpf_map_create(BPF_MAP_TYPE_ARRAY, "tally_symbols", sizeof(uint32_t), size, 1,
			      &options);
}

/* Replaces the program with `return helper(arguments...)`. */
static bool load_call(KernelLookup *lookup, enum bpf_func_id helper,
		      const struct argument arguments[HELPER_ARGUMENTS])
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = BPF_F_SLEEPABLE);
	struct bpf_insn code[2 * HELPER_ARGUMENTS + 2] = { 0 }, *next = code;

	for (int i = 0; i < HELPER_ARGUMENTS; i++) {
		const struct argument *argument = &arguments[i];

		*next++ = (struct bpf_insn){ BPF_LD | BPF_DW, BPF_REG_1 + i,
					     argument->map_fd ? BPF_PSEUDO_MAP_VALUE : 0,
					     .imm = argument->map_fd ? *argument->map_fd
								     : argument->value };
		*next++ = (struct bpf_insn){ .imm = argument->map_fd ? argument->value : 0 };
	}
	*next++ = (struct bpf_insn){ BPF_JMP | BPF_CALL, .imm = helper };
	*next = (struct bpf_insn){ BPF_JMP | BPF_EXIT };
	descriptor_close(&lookup->program_fd);
	lookup->program_fd = bpf_prog_load(BPF_PROG_TYPE_SYSCALL, "tally_symbols", "Dual MIT/GPL",
					   code, G_N_ELEMENTS(code), &options);
	return lookup->program_fd >= 0;
}

static bool call(const KernelLookup *lookup, struct exchange *exchange)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	const uint32_t key = 0;

	return !bpf_map_update_elem(lookup->exchange_fd, &key, exchange, BPF_ANY) &&
	       !bpf_prog_test_run_opts(lookup->program_fd, &run) && (int32_t)run.retval >= 0 &&
	       !bpf_map_lookup_elem(lookup->exchange_fd, &key, exchange);
}

static bool find_address(const KernelLookup *lookup, const char *name, uint64_t *address)
{
	struct exchange exchange = { 0 };

	g_strlcpy(exchange.text, name, sizeof(exchange.text));
	*address = call(lookup, &exchange) ? exchange.address : 0;
	return *address;
}

static bool find_bounds(KernelLookup *lookup, struct kernel_bounds *bounds)
{
	const struct argument arguments[HELPER_ARGUMENTS] = { IN_EXCHANGE(lookup, text),
							      { NAME_LIST_NAME_SIZE },
							      { 0 },
							      IN_EXCHANGE(lookup, address) };

	if (!load_call(lookup, BPF_FUNC_kallsyms_lookup_name, arguments) ||
	    !find_address(lookup, "_stext", &bounds->start))
		return false;
	/* Not every architecture lists it. */
	find_address(lookup, "_text", &bounds->text);
	return find_address(lookup, "_etext", &bounds->end);
}

/* The verifier takes a format only from a map that can no longer change. */
static bool load_printer(KernelLookup *lookup)
{
	const struct argument arguments[HELPER_ARGUMENTS] = {
		IN_EXCHANGE(lookup, text), { sizeof((struct exchange){ 0 }.text) },
		{ 0, &lookup->format_fd }, IN_EXCHANGE(lookup, address),
		{ sizeof(uint64_t) },
	};

	lookup->format_fd = create_map(sizeof(format), BPF_F_RDONLY_PROG);
	return !bpf_map_update_elem(lookup->format_fd, &(uint32_t){ 0 }, format, BPF_ANY) &&
	       !bpf_map_freeze(lookup->format_fd) &&
	       load_call(lookup, BPF_FUNC_snprintf, arguments);
}

KernelLookup *kernel_lookup_new(struct kernel_bounds *bounds)
{
	g_autoptr(KernelLookup) lookup = g_new(KernelLookup, 1);

	*lookup = (KernelLookup){ create_map(sizeof(struct exchange), 0), -1, -1 };
	return lookup->exchange_fd >= 0 && find_bounds(lookup, bounds) && load_printer(lookup)
		       ? g_steal_pointer(&lookup)
		       : NULL;
}

void kernel_lookup_free(KernelLookup *lookup)
{
	if (!lookup)
		return;
	descriptor_close(&lookup->program_fd);
	descriptor_close(&lookup->format_fd);
	descriptor_close(&lookup->exchange_fd);
	g_free(lookup);
}

/* An address that has no symbol is printed as a bare number. */
bool kernel_lookup_find(KernelLookup *lookup, uint64_t address, struct kernel_symbol *symbol)
{
	struct exchange exchange = { address };
	char *rest = call(lookup, &exchange) ? strchr(exchange.text, '+') : NULL;

	if (!rest)
		return false;
	*rest = '\0';
	g_strlcpy(symbol->name, exchange.text, sizeof(symbol->name));
	symbol->start = address - g_ascii_strtoull(rest + 1, &rest, 16);
	if (*rest != '/')
		return false;
	symbol->length = g_ascii_strtoull(rest + 1, &rest, 16);
	*strchrnul(rest, ']') = '\0';
	g_strlcpy(symbol->module, g_str_has_prefix(rest, " [") ? rest + 2 : "",
		  sizeof(symbol->module));
	return true;
}
