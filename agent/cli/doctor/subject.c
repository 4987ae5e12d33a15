#include "agent/cli/doctor/subject.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tally/audit/audit.h"

#define SPIN_NS (250 * NS_PER_MS)

static int64_t thread_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* Two instructions a turn. */
static void loop(uint64_t turns)
{
#ifdef __aarch64__
	__asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#else
	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#endif
}

void subject_spin(int64_t ns)
{
	for (int64_t end_ns = thread_time_ns() + ns; thread_time_ns() < end_ns;)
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
static void fault(void)
{
	size_t size = getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; page != MAP_FAILED && i < SUBJECT_PAGES; i++) {
		*(volatile char *)page = 1;
		madvise(page, size, MADV_DONTNEED);
	}
}

/* Tells the other side to go on, and waits until it says the same. */
static bool hand_over(int socket)
{
	char byte = 0;

	return write(socket, &byte, 1) == 1 && read(socket, &byte, 1) == 1;
}

static void be_subject(enum subject_work work, int socket)
{
	subject_bind(sched_getcpu());
	if (!hand_over(socket))
		_exit(1);
	if (work == WORK_FAULT)
		fault();
	else if (work == WORK_LOOP)
		loop(SUBJECT_INSTRUCTIONS / 2);
	else
		subject_spin(SPIN_NS);
	hand_over(socket);
	_exit(0);
}

static void audit_batch(void *audit, Tally__Batch *batch)
{
	tally_audit_add_batch(audit, batch);
}

static TallyAuditResult *measure_child(const struct capture_spec *spec, int socket, GError **error)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();
	g_autoptr(Capture) capture = NULL;
	char ready;

	if (read(socket, &ready, 1) == 1 &&
	    !(capture = capture_start(spec, audit_batch, audit, error)))
		return NULL;
	if (!capture || !hand_over(socket)) {
		tally_error_set(error, TALLY_ERROR_FAILED, "the workload ended too soon");
		return NULL;
	}
	capture_stop(capture);
	return tally_audit_evaluate(audit);
}

TallyAuditResult *subject_measure(enum subject_work work, struct capture_spec spec, GError **error)
{
	int sockets[2] = { -1, -1 };
	TallyAuditResult *audit = NULL;
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ? -1 : fork();

	if (pid == 0) {
		close(sockets[0]);
		be_subject(work, sockets[1]);
	}
	if (pid < 0)
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot start a workload: %s",
				g_strerror(errno));
	close(sockets[1]);
	spec.target = (struct target){ TARGET_PROCESS, pid };
	spec.call_graph = CALL_GRAPH_NONE;
	if (pid > 0)
		audit = measure_child(&spec, sockets[0], error);
	close(sockets[0]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return audit;
}
