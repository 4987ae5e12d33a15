/* Tests of this kernel's counting, sampling, grouping and scaling, against known answers. */
#include <linux/perf_event.h>
#include <math.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/cli/doctor/checkup.h"
#include "agent/cli/doctor/subject.h"
#include "agent/perf/probe.h"

#define ADVICE "trust this host's figures of that kind no further than the audit does"
#define HALF_NS (30 * NS_PER_MS)
#define SCALING_TOLERANCE 0.10

#define FOUR_COPIES "instructions:u,instructions:u,instructions:u,instructions:u"
/* More than any PMU's general counters, but for some Arm servers'. */
#define MANY_COPIES FOUR_COPIES "," FOUR_COPIES "," FOUR_COPIES "," FOUR_COPIES

struct trial {
	const char *name;
	const char *events;
	enum subject_work work;
	bool sampled;
	double answer; /* of each event; 0 where the audit alone judges */
	double tolerance;
};

static const struct trial software_trials[] = {
	{ "counting", "page-faults:u", WORK_FAULT, false, SUBJECT_PAGES, 0.005 },
	{ "sampling", "page-faults/period=100/u", WORK_FAULT, true, SUBJECT_PAGES, 0.005 },
	{ "timer sampling", "cpu-clock/period=1000000/", WORK_SPIN, true },
	{ "grouping", "{page-faults/period=100/u,page-faults/period=200/u}:D", WORK_FAULT, true,
	  SUBJECT_PAGES, 0.005 },
};

static const struct trial hardware_trials[] = {
	{ "hardware counting", "instructions:u", WORK_LOOP, false, SUBJECT_INSTRUCTIONS, 0.02 },
	{ "hardware grouping", "{instructions/period=1000000/u,instructions/period=2000000/u}:D",
	  WORK_LOOP, true, SUBJECT_INSTRUCTIONS, 0.02 },
	{ "hardware scaling", MANY_COPIES, WORK_LOOP, false, SUBJECT_INSTRUCTIONS,
	  SCALING_TOLERANCE },
};

/* The first warning that a healthy kernel would not give, or NULL. */
static const char *objection(const TallyAuditResult *audit)
{
	for (size_t i = 0; i < audit->findings->len; i++) {
		const struct tally_finding *finding =
			&g_array_index(audit->findings, struct tally_finding, i);

		if (finding->verdict != VERDICT_SOUND &&
		    strcmp(finding->code, "multiplexed") != 0 &&
		    strcmp(finding->code, "samples_lost") != 0)
			return finding->message;
	}
	return NULL;
}

static void judge(struct checkup *checkup, const struct trial *trial, const TallyAuditResult *audit)
{
	g_autoptr(GString) detail = g_string_new(NULL), samples = g_string_new(NULL);
	int64_t furthest = trial->answer;
	bool right = !objection(audit);

	for (size_t i = 0; i < audit->n_events; i++) {
		int64_t kept = audit->events[i].figures[FIGURE_KEPT].value;
		int64_t value = audit->events[i].figures[FIGURE_SCALED].value;

		if (fabs(value - trial->answer) > fabs(furthest - trial->answer))
			furthest = value;
		g_string_append_printf(samples, "%s%s", i ? " and " : "",
				       tally_digits_grouped(kept).text);
		right &= kept || !trial->sampled;
	}
	if (trial->answer) {
		right &= fabs(furthest - trial->answer) <= trial->tolerance * trial->answer;
		g_string_printf(detail, "%s %s, counted as %s",
				tally_digits_grouped(trial->answer).text,
				trial->work == WORK_FAULT ? "page faults" : "instructions",
				tally_digits_grouped(furthest).text);
	} else {
		g_string_printf(detail, "%.1f ms of CPU time", (double)furthest / NS_PER_MS);
	}
	if (trial->sampled)
		g_string_append_printf(detail, ", in %s samples", samples->str);
	if (objection(audit))
		g_string_append_printf(detail, ": %s", objection(audit));
	checkup_add(checkup, trial->name, right ? CHECK_OK : CHECK_FAILED, right ? NULL : ADVICE,
		    "%s", detail->str);
}

static void run_trial(struct checkup *checkup, const struct trial *trial,
		      enum check_status if_refused)
{
	const char *const events[] = { trial->events, NULL };
	struct capture_spec spec = { .sampled = trial->sampled ? events : NULL,
				     .counted = trial->sampled ? NULL : events };
	g_autoptr(GError) error = NULL;
	g_autoptr(TallyAuditResult) audit = subject_measure(trial->work, spec, &error);

	if (audit) {
		judge(checkup, trial, audit);
		return;
	}

	g_auto(GStrv) lines = g_strsplit(error->message, "\n  ", 2);

	checkup_add(checkup, trial->name, if_refused, lines[1], "%s", lines[0]);
}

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
static void check_scaling(struct checkup *checkup)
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

	checkup_add(checkup, "scaling", right ? CHECK_OK : CHECK_FAILED, right ? NULL : ADVICE,
		    "%.1f ms of CPU time, scaled from a counter that ran %.0f%% as %.1f ms",
		    (double)whole.count / NS_PER_MS, 100 * running, scaled / NS_PER_MS);
}

void trials_check(struct checkup *checkup)
{
	for (size_t i = 0; i < G_N_ELEMENTS(software_trials); i++)
		run_trial(checkup, &software_trials[i], CHECK_FAILED);
	check_scaling(checkup);
	for (size_t i = 0; i < G_N_ELEMENTS(hardware_trials); i++) {
		/* Many virtual PMUs count but cannot interrupt: a lack, not a wrong answer. */
		if (probe_has(PROBE_HARDWARE))
			run_trial(checkup, &hardware_trials[i], CHECK_LIMITED);
		else
			checkup_add(checkup, hardware_trials[i].name, CHECK_SKIPPED, NULL,
				    "there is no PMU");
	}
}
