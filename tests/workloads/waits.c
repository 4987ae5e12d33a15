/*
 * Threads that wait in known ways, and time their own waits.
 *
 *     waits SECONDS KIND...
 *
 * Each KIND starts some threads: lock, timer, socket, sync, crowd, deadlock, stir, idle=N or
 * pingpong=SECONDS, whose round trips are counted from then on. At
 * the end there is a line for each waiting function: its name, and the nanoseconds that threads
 * spent in it running, runnable and blocked, by the kernel's own clocks.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000LL
#define WAIT __attribute__((noinline))
/* Keeps a call from becoming a jump, which would take its caller off the stack. */
#define STAY() __asm__ volatile("")

struct times {
	int64_t elapsed, running, runnable;
};

struct wait {
	const char *name;
	void (*call)(void);
	void (*between)(void);
	_Atomic int64_t running, runnable, blocked;
};

static int64_t end_ns;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, first = PTHREAD_MUTEX_INITIALIZER,
		       second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold;
static int sockets[2], file, pipes[2][2];
static _Atomic int64_t deadlocked_since, round_trips, counted_trips;

static int64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void pause_for(int64_t ns)
{
	nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
}

static struct times read_times(int schedstat)
{
	char text[128] = "";
	const char *delay =
		pread(schedstat, text, sizeof(text) - 1, 0) > 0 ? strchr(text, ' ') : "0";

	return (struct times){ now(CLOCK_MONOTONIC), now(CLOCK_THREAD_CPUTIME_ID),
			       strtoll(delay, NULL, 10) };
}

static void *repeat(void *context)
{
	struct wait *wait = context;
	int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);

	while (now(CLOCK_MONOTONIC) < end_ns) {
		struct times before = read_times(schedstat);

		wait->call();

		struct times after = read_times(schedstat);
		int64_t running = after.running - before.running;
		int64_t runnable = after.runnable - before.runnable;

		wait->running += running;
		wait->runnable += runnable;
		wait->blocked += after.elapsed - before.elapsed - running - runnable;
		if (wait->between)
			wait->between();
	}
	return NULL;
}

WAIT void rest(void)
{
	pause_for(17 * MS);
	STAY();
}

WAIT void wait_for_lock(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	STAY();
}

WAIT void hold_lock(void)
{
	pthread_mutex_lock(&lock);
	pause_for(61 * MS);
	pthread_mutex_unlock(&lock);
	STAY();
}

WAIT void wait_for_timer(void)
{
	pause_for(37 * MS);
	STAY();
}

WAIT void wait_for_socket(void)
{
	if (read(sockets[0], &(char){ 0 }, 1) < 0)
		exit(1);
}

WAIT void answer_slowly(void)
{
	pause_for(53 * MS);
	if (write(sockets[1], "", 1) < 0)
		exit(1);
}

WAIT void write_and_sync(void)
{
	static char block[8 << 20];

	if (pwrite(file, block, sizeof(block), 0) < 0 || fsync(file))
		exit(1);
}

WAIT void spin_in_crowd(void)
{
	for (int64_t until = now(CLOCK_MONOTONIC) + 100 * MS; now(CLOCK_MONOTONIC) < until;)
		for (int i = 0; i < 1000; i++)
			STAY();
}

WAIT void *take_in_order(void *locks)
{
	pthread_mutex_t **order = locks;

	pthread_mutex_lock(order[0]);
	pthread_barrier_wait(&both_hold);
	deadlocked_since = now(CLOCK_MONOTONIC);
	pthread_mutex_lock(order[1]);
	return NULL;
}

WAIT void *idle_in_pool(void *unused)
{
	for (;;)
		pause();
}

static void *ping_pong(void *side)
{
	char byte = 0;

	while (write(pipes[!side][1], &byte, 1) == 1 && read(pipes[!!side][0], &byte, 1) == 1)
		round_trips += !side;
	return NULL;
}

static struct wait waits[] = {
	{ "hold_lock", hold_lock, rest },	    { "wait_for_lock", wait_for_lock, rest },
	{ "wait_for_timer", wait_for_timer, rest }, { "wait_for_socket", wait_for_socket, rest },
	{ "answer_slowly", answer_slowly },	    { "write_and_sync", write_and_sync },
	{ "spin_in_crowd", spin_in_crowd },
};
enum { HOLD, LOCK, TIMER, SOCKET, ANSWER, SYNC, CROWD, WAITS };

/* A thread that is `pinned` shares the last CPU with all others that are. */
static void start(void *(*run)(void *), void *context, int pinned)
{
	pthread_attr_t attr;
	pthread_t thread;
	cpu_set_t cpus;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, (size_t)256 * 1024);
	sched_getaffinity(0, sizeof(cpus), &cpus);
	for (int cpu = 0; pinned && CPU_COUNT(&cpus) > 1; cpu++)
		CPU_CLR(cpu, &cpus);
	pthread_attr_setaffinity_np(&attr, sizeof(cpus), &cpus);
	if (pthread_create(&thread, &attr, run, context))
		exit(1);
}

static void start_kind(const char *kind)
{
	static pthread_mutex_t *orders[2][2] = { { &first, &second }, { &second, &first } };

	if (!strcmp(kind, "lock")) {
		start(repeat, &waits[HOLD], 0);
		start(repeat, &waits[LOCK], 0);
	} else if (!strcmp(kind, "timer")) {
		start(repeat, &waits[TIMER], 0);
	} else if (!strcmp(kind, "socket") && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets)) {
		start(repeat, &waits[SOCKET], 0);
		start(repeat, &waits[ANSWER], 0);
	} else if (!strcmp(kind, "sync")) {
		file = open(".", O_TMPFILE | O_WRONLY, 0600);
		start(repeat, &waits[SYNC], 0);
	} else if (!strcmp(kind, "crowd")) {
		for (int i = 0; i < 3; i++)
			start(repeat, &waits[CROWD], 1);
	} else if (!strcmp(kind, "deadlock")) {
		pthread_barrier_init(&both_hold, NULL, 2);
		start(take_in_order, orders[0], 0);
		start(take_in_order, orders[1], 0);
	} else if (!strncmp(kind, "pingpong=", 9) && !pipe(pipes[0]) && !pipe(pipes[1])) {
		start(ping_pong, NULL, 1);
		start(ping_pong, pipes, 1);
		pause_for((int64_t)(strtod(kind + 9, NULL) * 1000 * MS));
		round_trips = 0;
		pause_for(end_ns - now(CLOCK_MONOTONIC));
		counted_trips = round_trips;
	} else if (!strcmp(kind, "stir")) {
		while (now(CLOCK_MONOTONIC) < end_ns)
			pause_for(5000 * MS);
	} else if (!strncmp(kind, "idle=", 5)) {
		for (long i = strtol(kind + 5, NULL, 10); i > 0; i--)
			start(idle_in_pool, NULL, 0);
	} else {
		exit(2);
	}
}

int main(int argc, char **argv)
{
	int64_t length_ns = (int64_t)(strtod(argv[1], NULL) * 1000 * MS);

	end_ns = now(CLOCK_MONOTONIC) + length_ns;
	for (int i = 2; i < argc; i++)
		start_kind(argv[i]);
	/* Every wait that began in time ends within this. */
	pause_for(end_ns + 120 * MS - now(CLOCK_MONOTONIC));
	for (const struct wait *wait = waits; wait < waits + WAITS; wait++)
		printf("%s %ld %ld %ld\n", wait->name, wait->running, wait->runnable,
		       wait->blocked);
	printf("take_in_order 0 0 %ld\n",
	       deadlocked_since ? 2 * (now(CLOCK_MONOTONIC) - deadlocked_since) : 0);
	printf("round_trips %ld 0 0\n", counted_trips);
	return 0;
}
