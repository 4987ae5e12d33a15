/*
 * Five jobs that take turns by the clock: periodic CYCLE_NS CPU_SECONDS. Each has a fifth of every
 * cycle. With a cycle of 0 they run one after the other instead, each for a fifth of the CPU time.
 * It starts when its input ends, and prints the CPU time that each job measured, in nanoseconds.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define JOBS 5
#define LONGEST_TURN_NS 1000000

static volatile uint64_t sink;

static int64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define JOB(n)                                                                                     \
	__attribute__((noinline)) static void job##n(int64_t until_ns)                             \
	{                                                                                          \
		while (now_ns(CLOCK_MONOTONIC) < until_ns)                                         \
			for (int i = 0; i < 1000; i++)                                             \
				sink += n;                                                         \
	}

JOB(0)
JOB(1)
JOB(2)
JOB(3)
JOB(4)

int main(int argc, char **argv)
{
	static void (*const jobs[JOBS])(int64_t) = { job0, job1, job2, job3, job4 };
	int64_t spent_ns[JOBS] = { 0 };

	if (argc != 3)
		return 2;

	int64_t turn_ns = strtoll(argv[1], NULL, 10) / JOBS;
	int64_t total_ns = (int64_t)(strtod(argv[2], NULL) * 1e9);

	while (getchar() != EOF)
		;
	for (int64_t cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID); cpu_ns < total_ns;) {
		int64_t at_ns = now_ns(CLOCK_MONOTONIC), before_ns = cpu_ns;
		int64_t job = turn_ns ? at_ns / turn_ns % JOBS : cpu_ns * JOBS / total_ns;
		int64_t left_ns = turn_ns ? turn_ns - at_ns % turn_ns : LONGEST_TURN_NS;

		jobs[job](at_ns + (left_ns < LONGEST_TURN_NS ? left_ns : LONGEST_TURN_NS));
		cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
		spent_ns[job] += cpu_ns - before_ns;
	}
	for (int job = 0; job < JOBS; job++)
		printf("job%d %lld\n", job, (long long)spent_ns[job]);
	return 0;
}
