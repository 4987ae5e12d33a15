#include "agent/cli/doctor/subject.h"

#include <alloca.h>
#include <errno.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/uplink/identity.h"
#include "tally/audit/audit.h"
#include "tally/base/thread.h"

#define SPIN_NS (250 * NS_PER_MS)
/* The parent has never used its stack this deep, so the pages past it are not there yet. */
#define USED_STACK_BYTES (512 * KIB)

static uint64_t written;

/* Two instructions a turn. Gives their address. */
static uintptr_t run_loop(uint64_t turns)
{
	uintptr_t address;

#ifdef __aarch64__
	__asm__ volatile("adr %1, 1f; 1: subs %0, %0, #1; b.ne 1b"
			 : "+r"(turns), "=&r"(address)
			 :
			 : "cc");
#else
	__asm__ volatile("lea 1f(%%rip), %1; 1: dec %0; jnz 1b"
			 : "+r"(turns), "=&r"(address)
			 :
			 : "cc");
#endif
	return address;
}

/* So that the compiler makes no copies of it. */
static uintptr_t (*volatile loop)(uint64_t turns) = run_loop;

/* The program itself comes first. */
static int note_bias(struct dl_phdr_info *object, size_t size, void *bias)
{
	*(uintptr_t *)bias = object->dlpi_addr;
	return 1;
}

uint64_t subject_loop_address(void)
{
	uintptr_t bias = 0;

	dl_iterate_phdr(note_bias, &bias);
	return loop(1) - bias;
}

const void *subject_written_address(void)
{
	return &written;
}

void subject_spin(int64_t ns)
{
	for (int64_t end_ns = tally_thread_cpu_ns() + ns; tally_thread_cpu_ns() < end_ns;)
		loop(100000);
}

bool subject_bind(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return sched_setaffinity(0, sizeof(set), &set) == 0;
}

/* One page, given back after each touch, so that it costs no memory and is never a huge one. */
static void fault(int times)
{
	size_t size = getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; page != MAP_FAILED && i < times; i++) {
		*(volatile char *)page = 1;
		madvise(page, size, MADV_DONTNEED);
	}
}

/*
 * The kernel can copy nothing of a stack whose top page is the one that faults. With the frame
 * pointer hidden as well, such a sample has no callers.
 */
static __attribute__((noinline)) void grow_stack(void)
{
	size_t size = getpagesize();

	for (int i = 0; i < SUBJECT_STACK_PAGES; i++) {
		char *top = alloca(size);
		uintptr_t saved;

#ifdef __aarch64__
		__asm__ volatile("mov %0, x29; mov x29, xzr; strb wzr, [%1]; mov x29, %0"
				 : "=&r"(saved)
				 : "r"(top)
				 : "memory");
#else
		__asm__ volatile("mov %%rbp, %0; xor %%ebp, %%ebp; movb $0, (%1); mov %0, %%rbp"
				 : "=&r"(saved)
				 : "r"(top)
				 : "cc", "memory");
#endif
	}
}

/* Tells the other side to go on, and waits until it says the same. */
static bool hand_over(int socket)
{
	char byte = 0;

	return write(socket, &byte, 1) == 1 && read(socket, &byte, 1) == 1;
}

static void do_work(enum subject_work work)
{
	switch (work) {
	case WORK_FAULT:
		fault(SUBJECT_PAGES);
		break;
	case WORK_GROW:
		fault(SUBJECT_STACK_PAGES);
		grow_stack();
		break;
	case WORK_LOOP:
		loop(SUBJECT_INSTRUCTIONS / 2);
		break;
	case WORK_BRANCH:
		loop(SUBJECT_HITS);
		break;
	case WORK_WRITE:
		for (int i = 0; i < SUBJECT_HITS; i++)
			*(volatile uint64_t *)&written = i;
		break;
	case WORK_SPIN:
		subject_spin(SPIN_NS);
		break;
	}
}

static void be_subject(enum subject_work work, int cpu, int socket)
{
	*(volatile char *)alloca(USED_STACK_BYTES) = 1;
	subject_bind(cpu < 0 ? sched_getcpu() : cpu);
	if (!hand_over(socket))
		_exit(1);
	do_work(work);
	hand_over(socket);
	_exit(0);
}

struct taker {
	Identity *identity;
	TallyAudit *audit;
	GPtrArray *batches;
	GError *failure;
};

static void take_batch(void *context, Tally__Batch *message)
{
	struct taker *taker = context;

	identity_stamp(taker->identity, "doctor", message);
	tally_audit_add_batch(taker->audit, message);

	g_autoptr(GBytes) packed = tally_batch_pack(message);
	TallyBatch *batch = taker->failure ? NULL : tally_batch_decode(packed, &taker->failure);

	if (batch)
		g_ptr_array_add(taker->batches, batch);
}

static SubjectRun *measure_child(const struct capture_spec *spec, int socket, GError **error)
{
	g_autoptr(Identity) identity = identity_new(NULL, NULL, NULL, error);
	g_autoptr(TallyAudit) audit = tally_audit_new();
	g_autoptr(GPtrArray) batches =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_batch_free);
	struct taker taker = { identity, audit, batches };
	g_autoptr(Capture) capture = NULL;
	char ready;

	if (!identity || (read(socket, &ready, 1) == 1 &&
			  !(capture = capture_start(spec, take_batch, &taker, error))))
		return NULL;
	if (!capture || !hand_over(socket)) {
		tally_error_set(error, TALLY_ERROR_FAILED, "the workload ended too soon");
		return NULL;
	}
	capture_stop(capture);
	if (taker.failure) {
		g_propagate_error(error, taker.failure);
		return NULL;
	}

	SubjectRun run = { tally_audit_evaluate(audit), g_steal_pointer(&batches) };

	return g_memdup2(&run, sizeof(run));
}

void subject_run_free(SubjectRun *run)
{
	tally_audit_result_free(run->audit);
	g_ptr_array_unref(run->batches);
	g_free(run);
}

SubjectRun *subject_measure(enum subject_work work, int cpu, struct capture_spec spec,
			    GError **error)
{
	int sockets[2] = { -1, -1 };
	SubjectRun *run = NULL;
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ? -1 : fork();

	if (pid == 0) {
		close(sockets[0]);
		be_subject(work, cpu, sockets[1]);
	}
	if (pid < 0)
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot start a workload: %s",
				g_strerror(errno));
	close(sockets[1]);
	spec.target = (struct target){ TARGET_PROCESS, pid };
	if (pid > 0)
		run = measure_child(&spec, sockets[0], error);
	close(sockets[0]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return run;
}
