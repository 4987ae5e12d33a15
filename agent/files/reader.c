#include "agent/files/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/files/job.h"
#include "tally/base/log.h"

#define DEADLINE_MS 500
#define PATIENT_DEADLINE_MS 10000
/* When many things hang at once, each gets less time, so that all of them take about 5 s. */
#define FEW_STUCK 4
#define SHORT_DEADLINE_MS 50
#define MAX_STUCK 64
/* A reader that only waits for a CPU is not stuck, and gets this long. */
#define RUNNABLE_DEADLINE_NS (5 * NS_PER_S)
#define RESTART_NS NS_PER_S
#define EXIT_WAIT_MS 200

/* One reader thread, as the agent sees it. */
struct reader {
	int socket;
	unsigned process;
	pid_t pid;
	struct reader_slot *slot;
	int deadline_ms;
	enum { READER_BROKEN, READER_ANSWERED, READER_LATE } outcome;
};

static struct {
	GMutex lock; /* never held while a job runs */
	pid_t pid;   /* 0 if there is no reader process */
	int control;
	atomic_uint number;
	int64_t restart_ns, earlier_cpu_ns;
	struct reader_memory *memory;
	struct reader idle[MAX_READERS];
	unsigned n_idle;
	atomic_bool patient;
	_Atomic int64_t stop_ns; /* 0 until the agent is ending */
	_Atomic uint64_t abandoned;
	struct tally_log_limit start_warnings, deadline_warnings;
} readers;

/* Reaping the process adds its CPU time to the agent's. A stuck one is left to end when it can. */
static void stop_at_exit(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&readers.lock);
	int64_t end_ns = tally_monotonic_ns() + EXIT_WAIT_MS * NS_PER_MS;

	if (!readers.pid)
		return;
	shutdown(readers.control, SHUT_WR);
	while (waitpid(readers.pid, NULL, WNOHANG) == 0 && tally_monotonic_ns() < end_ns)
		g_usleep(100);
}

static pid_t fork_process(int control)
{
	sigset_t all, before;

	/* It ends when the agent does, and not at a Ctrl-C that comes before the last window. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid_t pid = fork();

	if (pid == 0)
		job_serve(control, readers.memory);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return pid;
}

static bool reset_memory(void)
{
	pthread_mutexattr_t robust;

	if (!readers.memory) {
		void *memory = mmap(NULL, sizeof(*readers.memory), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

		if (memory == MAP_FAILED)
			return false;
		readers.memory = memory;
		atexit(stop_at_exit);
	}
	for (size_t i = 0; i < MAX_READERS; i++)
		readers.memory->slots[i].state = SLOT_FREE;
	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	return pthread_mutex_init(&readers.memory->alive, &robust) == 0;
}

static bool start_process(void)
{
	int ends[2];

	if (readers.pid || tally_monotonic_ns() < readers.restart_ns)
		return readers.pid;
	readers.restart_ns = tally_monotonic_ns() + RESTART_NS;
	if (!reset_memory() || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return false;
	pid_t pid = fork_process(ends[1]);

	if (pid < 0) {
		tally_warn_limited(
			&readers.start_warnings,
			"cannot start the process that reads programs' files: %s\n"
			"  frames have no names until it starts; check the limit on tasks",
			g_strerror(errno));
		close(ends[0]);
	} else {
		readers.pid = pid;
		readers.control = ends[0];
		readers.number++;
	}
	close(ends[1]);
	return readers.pid;
}

static int64_t process_cpu_ns(void)
{
	struct timespec spent;
	clockid_t clock;

	if (!readers.pid || clock_getcpuclockid(readers.pid, &clock) != 0 ||
	    clock_gettime(clock, &spent) != 0)
		return 0;
	return spent.tv_sec * NS_PER_S + spent.tv_nsec;
}

/*
 * Somebody may have killed it. If it had a stuck thread, it is no zombie and its sockets stay open.
 */
static bool has_died(void)
{
	struct pollfd control = { readers.control };
	int state = pthread_mutex_trylock(&readers.memory->alive);

	if (state == 0 || state == EOWNERDEAD)
		pthread_mutex_unlock(&readers.memory->alive);
	return state == EOWNERDEAD || poll(&control, 1, 0) > 0;
}

static void forget_process_if_dead(void)
{
	if (!readers.pid || !has_died())
		return;
	tally_warn_limited(&readers.start_warnings,
			   "the process that reads programs' files has died, and is replaced");
	readers.earlier_cpu_ns += process_cpu_ns();
	waitpid(readers.pid, NULL, WNOHANG);
	close(readers.control);
	while (readers.n_idle)
		close(readers.idle[--readers.n_idle].socket);
	readers.pid = 0;
	readers.number++;
}

static unsigned count_stuck(void)
{
	unsigned stuck = 0;

	for (size_t i = 0; readers.pid && i < MAX_READERS; i++)
		stuck += readers.memory->slots[i].state == SLOT_ABANDONED;
	return stuck;
}

static bool add_reader(void)
{
	unsigned index = 0;
	int ends[2];

	forget_process_if_dead();
	if (!start_process())
		return false;
	while (index < MAX_READERS && readers.memory->slots[index].state != SLOT_FREE)
		index++;
	if (index == MAX_READERS || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;
	struct reader_slot *slot = &readers.memory->slots[index];

	slot->tid = readers.pid;
	slot->resource = 0;
	bool sent = channel_send(readers.control, (struct iovec){ &index, sizeof(index) },
				 (struct iovec){ 0 }, ends[1]);

	close(ends[1]);
	if (!sent) {
		close(ends[0]);
		return false;
	}
	slot->state = SLOT_IN_USE;
	readers.idle[readers.n_idle++] =
		(struct reader){ ends[0], readers.number, readers.pid, slot };
	return true;
}

static bool take_reader(unsigned process, struct reader *reader)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&readers.lock);
	unsigned stuck = count_stuck();

	if (stuck >= MAX_STUCK)
		forget_process_if_dead();
	if ((stuck >= MAX_STUCK && readers.pid) || (!readers.n_idle && !add_reader()) ||
	    (process && process != readers.number))
		return false;
	*reader = readers.idle[--readers.n_idle];
	reader->outcome = READER_BROKEN;
	reader->deadline_ms = readers.patient	  ? PATIENT_DEADLINE_MS
			      : stuck < FEW_STUCK ? DEADLINE_MS
						  : SHORT_DEADLINE_MS;
	return true;
}

static void return_reader(const struct reader *reader)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&readers.lock);
	bool current = reader->process == readers.number;

	if (current && reader->outcome == READER_ANSWERED) {
		readers.idle[readers.n_idle++] = *reader;
		return;
	}
	close(reader->socket);
	if (current && reader->outcome == READER_BROKEN)
		reader->slot->state = SLOT_FREE;
	forget_process_if_dead();
}

static bool is_runnable(const struct reader *reader)
{
	char path[64], text[64] = "";

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", reader->pid, reader->slot->tid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	bool runnable = read(fd, text, sizeof(text) - 1) > 0 && strstr(text, ") R ");

	close(fd);
	return runnable;
}

static bool has_stopped(void)
{
	return readers.stop_ns && tally_monotonic_ns() > readers.stop_ns;
}

static bool wait_for_reply(const struct reader *reader)
{
	struct pollfd reply = { reader->socket, POLLIN };
	int64_t end_ns = tally_monotonic_ns() + RUNNABLE_DEADLINE_NS;

	do {
		if (TEMP_FAILURE_RETRY(poll(&reply, 1, reader->deadline_ms)) > 0)
			return true;
	} while (tally_monotonic_ns() < end_ns && !has_stopped() && is_runnable(reader));
	return false;
}

static enum read_result exchange(struct reader *reader, const struct reader_call *call,
				 struct reader_reply *reply)
{
	struct request_header header;
	enum read_result result;

	memset(&header, 0, sizeof(header));
	header.job = call->job;
	header.reply_room = reply->size;
	header.patient = readers.patient;
	if (!channel_send(reader->socket, (struct iovec){ &header, sizeof(header) },
			  (struct iovec){ (void *)call->request, call->request_size }, -1))
		return READ_ABANDONED;
	bool in_time = wait_for_reply(reader);

	/* After the shutdown, a reply has either come already or fails where the reader sees it. */
	if (!in_time) {
		reader->outcome = READER_LATE;
		reader->slot->state = SLOT_ABANDONED;
		shutdown(reader->socket, SHUT_RDWR);
	}
	ssize_t size = channel_receive(reader->socket, (struct iovec){ &result, sizeof(result) },
				       (struct iovec){ reply->bytes, reply->size }, &reply->fd,
				       MSG_DONTWAIT);

	if (size < 0 && !in_time)
		tally_warn_limited(&readers.deadline_warnings,
				   "gave up on reading %s after %d ms\n"
				   "  the programs that need it lack names until it answers",
				   call->path, reader->deadline_ms);
	if (size < 0)
		return READ_ABANDONED;
	if (in_time)
		reader->outcome = READER_ANSWERED;
	reply->size = size;
	reply->process = reader->process;
	return result;
}

enum read_result reader_run(const struct reader_call *call, struct reader_reply *reply)
{
	enum read_result result = READ_ABANDONED;
	struct reader reader;

	reply->fd = -1;
	if (!has_stopped() && take_reader(call->process, &reader)) {
		result = exchange(&reader, call, reply);
		return_reader(&reader);
	}
	if (result != READ_OK)
		reply->size = 0;
	if (result == READ_ABANDONED)
		readers.abandoned++;
	return result;
}

void reader_start(void)
{
	g_mutex_lock(&readers.lock);
	start_process();
	g_mutex_unlock(&readers.lock);
}

unsigned reader_process_number(void)
{
	return readers.number;
}

void reader_be_patient(void)
{
	readers.patient = true;
}

void reader_stop_after(int64_t wait_ns)
{
	readers.stop_ns = tally_monotonic_ns() + wait_ns;
}

uint64_t reader_abandoned(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&readers.lock);

	return readers.abandoned;
}

struct reader_totals reader_totals(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&readers.lock);

	return (struct reader_totals){ readers.abandoned, count_stuck(),
				       readers.earlier_cpu_ns + process_cpu_ns() };
}
