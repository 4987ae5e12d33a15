/*
 * Five jobs that take turns: periodic CYCLE_NS CPU_SECONDS [JOB_NS].
 *
 * Each has a fifth of every cycle by the clock. With JOB_NS, a timer starts each cycle, the jobs
 * get that much CPU time each, and it sleeps for the rest. With a cycle of 0, each job runs only
 * once. It starts when its input ends, and prints the CPU time that each job measured, in
 * nanoseconds.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define JOBS 5
#define STEP_NS 200000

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
				sink += (n);                                                       \
	}

JOB(0)
JOB(1)
JOB(2)
JOB(3)
JOB(4)

static void (*const jobs[JOBS])(int64_t) = { job0, job1, job2, job3, job4 };
static int64_t spent_ns[JOBS], cpu_ns;

static void run(int64_t job, int64_t until_ns)
{
	int64_t before_ns = cpu_ns;

	jobs[job](until_ns);
	cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
	spent_ns[job] += cpu_ns - before_ns;
}

static void take_turn(int64_t turn_ns)
{
	int64_t turn = now_ns(CLOCK_MONOTONIC) / turn_ns;

	run(turn % JOBS, (turn + 1) * turn_ns);
}

static void run_each(int64_t job_ns)
{
	for (int job = 0; job < JOBS; job++)
		for (int64_t end_ns = cpu_ns + job_ns; cpu_ns < end_ns;)
			run(job, now_ns(CLOCK_MONOTONIC) + STEP_NS);
}

static void wait_for_cycle(int64_t cycle_ns)
{
	int64_t at_ns = (now_ns(CLOCK_REALTIME) / cycle_ns + 1) * cycle_ns;
	struct timespec at = { at_ns / 1000000000, at_ns % 1000000000 };

	clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &at, NULL);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	int64_t cycle_ns = strtoll(argv[1], NULL, 10);
	int64_t total_ns = (int64_t)(strtod(argv[2], NULL) * 1e9);
	int64_t job_ns = argc > 3 ? strtoll(argv[3], NULL, 10) : 0;

	while (getchar() != EOF)
		;
	for (cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID); cpu_ns < total_ns;) {
		if (!cycle_ns) {
			run_each(total_ns / JOBS);
		} else if (job_ns) {
			wait_for_cycle(cycle_ns);
			run_each(job_ns);
		} else {
			take_turn(cycle_ns / JOBS);
		}
	}
	for (int job = 0; job < JOBS; job++)
		printf("job%d %lld\n", job, (long long)spent_ns[job]);
	return 0;
}
