/*
 * Does its arguments in turn. Each causes a known number of events.
 *
 *   light=N, heavy=N   N times: write FIRST once, and SECOND once or five times
 *   syscalls=N         call getppid N times
 *   loop=N             retire 2N instructions
 *   spin=MS            use that much CPU time
 *   naps=N             N times: work for some 0.2 ms, and sleep for as long
 *   pages=N            touch N fresh pages
 *   cpu=N              move to that CPU
 *   threads=N, forks=N do the remaining steps here, and in N more threads or processes
 *   wait               print a dot, and wait for a byte on standard input
 *   park               print a dot, and wait to be killed
 *   stop, continue     send the parent SIGSTOP and wait until it has stopped; send it SIGCONT
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FIRST ((volatile long *)0x20000000)
#define SECOND ((volatile long *)0x20000100)
#define MAX_THREADS 1024

static void *run(void *steps);

static __attribute__((noinline)) void light(long rounds)
{
	while (rounds--) {
		*SECOND = 1;
		*FIRST = 1;
	}
}

static __attribute__((noinline)) void heavy(long rounds)
{
	while (rounds--) {
		for (int i = 0; i < 5; i++)
			*SECOND = 1;
		*FIRST = 1;
	}
}

static void syscalls(long count)
{
	while (count--)
		getppid();
}

static void loop(long rounds)
{
#ifdef __aarch64__
	__asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

static long cpu_time_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void spin(long ms)
{
	for (long end = cpu_time_ms() + ms; cpu_time_ms() < end;)
		loop(100000);
}

static void naps(long count)
{
	while (count--) {
		loop(400000);
		usleep(200);
	}
}

/* One page, given back after each touch, costs no memory and is never a huge one. */
static __attribute__((noinline)) void touch_pages(long count)
{
	size_t size = getpagesize();
	char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	while (count--) {
		*(volatile char *)page = 1;
		madvise(page, size, MADV_DONTNEED);
	}
}

static void move_to(long cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (sched_setaffinity(0, sizeof(only), &only) < 0)
		abort();
}

static void wait_for_byte(long unused)
{
	char byte;

	if (write(STDOUT_FILENO, ".", 1) != 1 || read(STDIN_FILENO, &byte, 1) != 1)
		exit(1);
}

static void park(long unused)
{
	if (write(STDOUT_FILENO, ".", 1) == 1)
		pause();
}

static void stop_parent(long unused)
{
	char path[64], state = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", getppid());
	kill(getppid(), SIGSTOP);
	while (state != 'T') {
		FILE *stat = fopen(path, "r");

		if (!stat || fscanf(stat, "%*d (%*[^)]) %c", &state) != 1)
			abort();
		fclose(stat);
		usleep(1000);
	}
}

static void continue_parent(long unused)
{
	kill(getppid(), SIGCONT);
}

static void in_threads(long count, char **rest)
{
	pthread_t threads[MAX_THREADS];

	for (long i = 0; i < count; i++)
		if (i == MAX_THREADS || pthread_create(&threads[i], NULL, run, rest))
			abort();
	run(rest);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void in_processes(long count, char **rest)
{
	for (long i = 0; i < count; i++) {
		if (fork() == 0) {
			run(rest);
			_exit(0);
		}
	}
	run(rest);
	while (wait(NULL) > 0)
		;
}

static const struct step {
	const char *name;
	void (*act)(long amount);
	void (*split)(long amount, char **rest);
} known[] = {
	{ "light=", light },
	{ "heavy=", heavy },
	{ "syscalls=", syscalls },
	{ "loop=", loop },
	{ "spin=", spin },
	{ "naps=", naps },
	{ "pages=", touch_pages },
	{ "cpu=", move_to },
	{ "wait", wait_for_byte },
	{ "park", park },
	{ "stop", stop_parent },
	{ "continue", continue_parent },
	{ "threads=", NULL, in_threads },
	{ "forks=", NULL, in_processes },
	{ NULL },
};

static void *run(void *steps)
{
	for (char **word = steps; *word; word++) {
		const struct step *step = known;

		while (step->name && strncmp(*word, step->name, strlen(step->name)) != 0)
			step++;
		if (!step->name)
			abort();

		long amount = strtol(*word + strlen(step->name), NULL, 10);

		if (step->split) {
			step->split(amount, word + 1);
			break;
		}
		step->act(amount);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (mmap((void *)FIRST, getpagesize(), PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE, -1,
		 0) == MAP_FAILED)
		abort();
	run(argv + 1);
	return 0;
}
