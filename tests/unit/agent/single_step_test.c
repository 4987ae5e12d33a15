/*
 * Unwinds real programs at every instruction, prologues, PLT stubs and the loader included, and
 * holds each stack against the calls that were seen to be made.
 */
#include <inttypes.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/stacks/resolver.h"
#include "agent/unwind/x86.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/resolved.h"

#ifdef __x86_64__

struct call {
	uint64_t sp, return_address;
};

struct score {
	unsigned looked, with_caller, whole;
};

struct trace {
	pid_t pid;
	Resolver *resolver;
	struct user_regs_struct regs;
	struct call calls[256];
	size_t depth;
	struct score score;
};

static size_t peek(pid_t pid, uint64_t address, void *buffer, size_t size)
{
	struct iovec to = { buffer, size }, from = { GSIZE_TO_POINTER(address), size };

	return MAX(process_vm_readv(pid, &to, 1, &from, 1, 0), 0);
}

static void check_stack(struct trace *trace)
{
	const struct user_regs_struct *r = &trace->regs;
	const uint64_t regs[] = { r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi,
				  r->rbp, r->rsp, r->rip, r->r8,  r->r9,  r->r10,
				  r->r11, r->r12, r->r13, r->r14, r->r15 };
	static uint8_t stack[32 * KIB];
	struct record sample = resolved_sample(trace->pid, r->rip);

	sample.sample = (struct record_sample){
		.regs_abi = PERF_SAMPLE_REGS_ABI_64,
		.regs_mask = resolver_regs_mask(),
		.regs = regs,
		.stack = stack,
		.stack_bytes = peek(trace->pid, r->rsp, stack, sizeof(stack)),
		.stack_asked_bytes = sizeof(stack),
	};
	g_auto(Resolved) got = resolve(trace->resolver, &sample);
	size_t call = trace->depth;

	/* Frame pointers may hide a caller, but each frame given must be a real one, in order. */
	for (size_t i = 1; i < got.depth; i++) {
		do {
			if (!call--)
				fail_msg("frame %zu is invented in %s, at %" PRIx64, i, got.text,
					 got.addresses[0]);
		} while ((got.addresses[i] + 1 - trace->calls[call].return_address) % 4096);
		trace->score.with_caller += i == 1 && call == trace->depth - 1;
	}
	trace->score.looked++;
	trace->score.whole += got.ending == TALLY_ENDING(ROOT) && got.depth == trace->depth + 1;
}

static bool step(struct trace *trace)
{
	uint8_t code[X86_MAX_INSTRUCTION_BYTES];
	uint64_t before = trace->regs.rip;
	struct x86_instruction in;
	int status;

	assert_true(
		x86_decode(cursor_over(code, peek(trace->pid, before, code, sizeof(code))), &in));
	ptrace(PTRACE_SINGLESTEP, trace->pid, 0, 0);
	if (waitpid(trace->pid, &status, 0) < 0 || !WIFSTOPPED(status))
		return false;
	ptrace(PTRACE_GETREGS, trace->pid, 0, &trace->regs);
	while (trace->depth && trace->calls[trace->depth - 1].sp < trace->regs.rsp)
		trace->depth--;
	if (in.opcode == 0xe8 || (in.opcode == 0xff && in.reg == 2))
		trace->calls[trace->depth++] = (struct call){ trace->regs.rsp, before + in.size };
	if (in.opcode == 0x105) /* a system call, which may have mapped something */
		resolver_distrust(trace->resolver);
	return true;
}

/* Looks once at each distinct instruction. */
static struct score trace_program(char *const *argv)
{
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct trace trace = { .pid = fork(), .resolver = resolver };
	int status;

	if (!trace.pid) {
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
			execve(argv[0], argv, (char *[]){ NULL });
		_exit(1);
	}
	waitpid(trace.pid, &status, 0);
	if (!WIFSTOPPED(status)) {
		print_message("%s cannot be run under ptrace\n", argv[0]);
		skip();
	}
	ptrace(PTRACE_GETREGS, trace.pid, 0, &trace.regs);
	do {
		if (g_hash_table_add(seen, GSIZE_TO_POINTER(trace.regs.rip)))
			check_stack(&trace);
	} while (step(&trace));
	print_message("of %u instructions, %u had their caller and %u their whole stack\n",
		      trace.score.looked, trace.score.with_caller, trace.score.whole);
	assert_true(trace.score.looked > 1000);
	return trace.score;
}

static void glibc_has_whole_stacks_everywhere(void **state)
{
	struct score score = trace_program((char *[]){ "/bin/echo", "text", NULL });

	assert_true(score.whole > 0.99 * score.looked);
}

/* musl has no unwind tables at all, and much of its loader is a function that never returns. */
static void musl_has_callers_without_tables(void **state)
{
	struct score score = trace_program(
		(char *[]){ "/lib/ld-musl-x86_64.so.1", "--list", "/bin/echo", NULL });

	assert_true(score.with_caller > 0.8 * score.looked);
}

#else

static void glibc_has_whole_stacks_everywhere(void **state)
{
	print_message("stepping is written for x86-64\n");
	skip();
}

#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(glibc_has_whole_stacks_everywhere),
#ifdef __x86_64__
		cmocka_unit_test(musl_has_callers_without_tables),
#endif
	};
	cpu_set_t here;

	/* A step is many times faster when it need not wake another CPU. */
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
