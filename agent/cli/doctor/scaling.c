#include <linux/perf_event.h>
#include <math.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/cli/doctor/trial.h"

#define HALF_NS (30 * NS_PER_MS)
#define SCALING_TOLERANCE 0.10

struct timed_count {
	uint64_t count, enabled_ns, running_ns;
};

static int open_task_clock(int cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.exclude_kernel = true,
	};

	return syscall(SYS_perf_event_open, &attr, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool count_across(const int cpus[2], struct timed_count *part, struct timed_count *whole)
{
	bool ok = subject_bind(cpus[0]);
	int part_fd = open_task_clock(cpus[0]), whole_fd = open_task_clock(-1);

	subject_spin(HALF_NS);
	ok &= subject_bind(cpus[1]);
	subject_spin(HALF_NS);
	ok &= subject_bind(cpus[0]) && part_fd >= 0 && whole_fd >= 0 &&
	      read(part_fd, part, sizeof(*part)) == sizeof(*part) &&
	      read(whole_fd, whole, sizeof(*whole)) == sizeof(*whole);
	close(part_fd);
	close(whole_fd);
	return ok;
}

/*
 * Software events are never multiplexed, but one that is bound to a CPU stops running while its
 * task is elsewhere. That tests the kernel's enabled and running times without a PMU.
 */
void scaling_check(struct checkup *checkup)
{
	struct timed_count part, whole;
	cpu_set_t allowed;
	int cpus[2], found = 0;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			cpus[found++] = cpu;
	if (found < 2) {
		checkup_add(checkup, "scaling", CHECK_SKIPPED, NULL, "it takes two CPUs");
		return;
	}

	bool counted = count_across(cpus, &part, &whole);

	sched_setaffinity(0, sizeof(allowed), &allowed);
	if (!counted) {
		checkup_add(checkup, "scaling", CHECK_FAILED, NULL, "cannot count on two CPUs");
		return;
	}

	double running = (double)part.running_ns / part.enabled_ns, scaled = part.count / running;
	bool right = running < 1 && fabs(scaled - whole.count) <= SCALING_TOLERANCE * whole.count;
	g_autofree char *expected =
		g_strdup_printf("%.1f ms of CPU time within %g%%", (double)whole.count / NS_PER_MS,
				100 * SCALING_TOLERANCE);
	g_autofree char *measured =
		g_strdup_printf("%.1f ms, scaled from a counter that ran %.0f%%",
				scaled / NS_PER_MS, 100 * running);

	checkup_add_answer(
		checkup, "scaling", right ? NULL : TRIAL_ADVICE,
		&(struct answer){ "task-clock, on one of two CPUs", expected, measured });
}
