/*
 * Tests of this kernel's counting, sampling, grouping and scaling, against known answers. The five
 * cases are ways in which perf's numbers have misled its users.
 */
#include <sched.h>

#include "agent/cli/doctor/trial.h"
#include "agent/perf/bts.h"
#include "agent/perf/pmu.h"
#include "agent/perf/probe.h"

#define FOUR_COPIES "instructions:u,instructions:u,instructions:u,instructions:u"
/* More than any PMU's general counters, but for some Arm servers'. */
#define MANY_COPIES FOUR_COPIES "," FOUR_COPIES "," FOUR_COPIES "," FOUR_COPIES

#define FAULTS WORK_FAULT, judge_counts, SUBJECT_PAGES, "page faults", 0.005
#define INSTRUCTIONS(tolerance)                                                                    \
	WORK_LOOP, judge_counts, SUBJECT_INSTRUCTIONS, "instructions", tolerance
#define ON_PMU .need = NEEDS_PMU
#define EXTRA .only_to_verify = true

/* Enough to find the first callers, and small enough to keep every sample in the ring. */
#define STACK_BYTES 2048

static const struct section {
	const char *title;
	struct trial trials[6];
	void (*check)(struct checkup *checkup); /* one more, or NULL */
} sections[] = {
	{ "counting and sampling",
	  { { "counting", "page-faults:u", FAULTS },
	    { "timer sampling", "cpu-clock/period=1000000/", WORK_SPIN, judge_counts,
	      .periods = { 1000000 } },
	    { "hardware counting", "instructions:u", INSTRUCTIONS(0.02), ON_PMU },
	    { "branches", "branches:u", WORK_LOOP, judge_counts, SUBJECT_INSTRUCTIONS / 2.0,
	      "branches", 0.02, ON_PMU, EXTRA },
	    { "top-down", "topdown:u", WORK_LOOP, judge_topdown, SUBJECT_INSTRUCTIONS,
	      "slots retiring", 0.15, ON_PMU, EXTRA } } },
	{ "case 1, equal runs give equal recordings",
	  { { "sampling", "page-faults/period=100/u", FAULTS, { 100 }, .repeats = 2 },
	    { "hardware sampling",
	      "instructions/period=1000000/u",
	      INSTRUCTIONS(0.02),
	      { 1000000 },
	      .repeats = 2,
	      ON_PMU,
	      EXTRA } } },
	{ "case 2, no member of a pinned group stops",
	  { { "grouping",
	      "{page-faults/period=100/u,page-faults/period=200/u}:D",
	      FAULTS,
	      { 100, 200 } },
	    { "hardware grouping",
	      "{instructions/period=1000000/u,instructions/period=2000000/u}:D",
	      INSTRUCTIONS(0.02),
	      { 1000000, 2000000 },
	      ON_PMU } } },
	{ "case 3, copies of a counter agree",
	  { { "hardware scaling", MANY_COPIES, INSTRUCTIONS(0.10), ON_PMU },
	    { "hardware ratio", "{cycles,instructions}:uW", INSTRUCTIONS(0.02), .first_known = 1,
	      ON_PMU, EXTRA } },
	  scaling_check },
	{ "case 4, every sample is in a function",
	  { { "stacks",
	      "page-faults/period=1/u",
	      WORK_GROW,
	      judge_stacks,
	      2 * SUBJECT_STACK_PAGES,
	      "page faults",
	      0.25,
	      { 1 },
	      .call_graph = CALL_GRAPH_AUTO,
	      EXTRA },
	    { "precise sampling", "cycles/period=1000000/upp", WORK_LOOP, judge_leaves,
	      .periods = { 1000000 }, .call_graph = CALL_GRAPH_FP, ON_PMU, EXTRA } } },
	{ "case 5, kept plus lost is every hit",
	  { { "losses",
	      "mem:ADDRESS:w/period=1/u",
	      WORK_WRITE,
	      judge_counts,
	      SUBJECT_HITS,
	      "writes",
	      0,
	      { 1 },
	      .ring_pages = 2,
	      EXTRA },
	    { "branch trace store",
	      "branches/period=1/u",
	      WORK_BRANCH,
	      judge_counts,
	      SUBJECT_HITS,
	      "branches",
	      0.02,
	      { 1 },
	      .need = NEEDS_BTS,
	      EXTRA } } },
};

/* Why the trial cannot be run here, as far as that is known beforehand; or NULL. */
static const char *find_obstacle(const struct trial *trial)
{
	const struct perf_event_attr every_branch = { .config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
						      .sample_period = 1 };

	if (trial->need != NEEDS_NOTHING && !probe_has(PROBE_HARDWARE))
		return "there is no PMU";
	/* A counter would interrupt at every branch, and make the kernel lower its sample rate. */
	if (trial->need == NEEDS_BTS && !bts_claims(&every_branch))
		return "this CPU has no branch trace store";
	if (trial->ring_pages && !probe_has(PROBE_LOST_COUNTS))
		return "before Linux 6.0 the last losses are not counted";
	return NULL;
}

static SubjectRun *run_once(const struct trial *trial, int cpu, GError **error)
{
	g_autoptr(GString) list = g_string_new(trial->events);
	g_autofree char *address = g_strdup_printf("%p", subject_written_address());

	g_string_replace(list, "ADDRESS", address, 0);

	const char *const events[] = { list->str, NULL };
	struct capture_spec spec = { .sampled = trial->periods[0] ? events : NULL,
				     .counted = trial->periods[0] ? NULL : events,
				     .ring_pages = trial->ring_pages,
				     .call_graph = trial->call_graph,
				     .stack_bytes = STACK_BYTES };

	if (trial->judge == judge_counts)
		spec.call_graph = CALL_GRAPH_NONE;

	g_autoptr(SubjectRun) run = subject_measure(trial->work, cpu, spec, error);

	for (size_t i = 0; run && i < run->audit->n_events; i++)
		if (run->audit->events[i].state == COUNTER_NOT_SUPPORTED) {
			tally_error_set(error, TALLY_ERROR_UNSUPPORTED, "cannot count '%s': %s",
					run->audit->events[i].event, run->audit->events[i].problem);
			return NULL;
		}
	return g_steal_pointer(&run);
}

/* Many virtual PMUs count but cannot interrupt: a lack, not a wrong answer. */
static void add_refusal(struct checkup *checkup, const struct trial *trial, const char *name,
			const GError *error)
{
	g_auto(GStrv) lines = g_strsplit(error->message, "\n  ", 2);
	enum check_status status = trial->only_to_verify      ? CHECK_SKIPPED
				   : trial->need == NEEDS_PMU ? CHECK_LIMITED
							      : CHECK_FAILED;

	checkup_add(checkup, name, status, trial->only_to_verify ? NULL : lines[1], "%s", lines[0]);
}

static void run_trial(struct checkup *checkup, const struct trial *trial, const char *name, int cpu)
{
	g_autoptr(GString) expected = g_string_new(NULL), measured = g_string_new(NULL);
	g_autofree char *objection = NULL;
	struct outcome outcome = { expected, measured };

	for (unsigned i = 0; i <= trial->repeats; i++) {
		g_autoptr(GError) error = NULL;
		g_autoptr(SubjectRun) run = run_once(trial, cpu, &error);

		if (!run) {
			add_refusal(checkup, trial, name, error);
			return;
		}
		g_string_append(measured, i ? "; " : "");
		trial->judge(trial, run, &outcome);
		objection = objection ?: g_strdup(outcome.objection);
		if (outcome.obstacle) {
			checkup_add(checkup, name, CHECK_SKIPPED, NULL, "%s", outcome.obstacle);
			return;
		}
	}
	checkup_add_answer(checkup, name, outcome.wrong || objection ? TRIAL_ADVICE : NULL,
			   &(struct answer){ g_str_equal(trial->events, MANY_COPIES)
						     ? "instructions:u, 16 times"
						     : trial->events,
					     expected->str, measured->str, objection });
}

/* The first that this process may run on; or -1. */
static int choose_cpu(const Pmu *core)
{
	cpu_set_t allowed;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	CPUS_FOREACH (cpu, core->cpus)
		if (cpu < CPU_SETSIZE && CPU_ISSET(cpu, &allowed))
			return cpu;
	return -1;
}

static void run_on_each_kind(struct checkup *checkup, const struct trial *trial,
			     const GPtrArray *cores)
{
	for (unsigned i = 0; i < cores->len; i++) {
		const Pmu *core = cores->pdata[i];
		g_autofree char *name = g_strdup_printf("%s on %s", trial->name, core->name);
		int cpu = choose_cpu(core);

		if (cpu < 0)
			checkup_add(checkup, name, CHECK_SKIPPED, NULL,
				    "this process may run on no such core");
		else
			run_trial(checkup, trial, name, cpu);
	}
}

void trials_check(struct checkup *checkup)
{
	g_autoptr(GPtrArray) cores = pmu_hybrid_cores(EVENT_SYSFS);

	for (const struct section *section = sections; section < sections + G_N_ELEMENTS(sections);
	     section++) {
		checkup->section = checkup->verifies ? section->title : "known answers";
		for (const struct trial *trial = section->trials; trial->name; trial++) {
			const char *obstacle = NULL;

			if (trial->only_to_verify && !checkup->verifies)
				continue;
			if ((obstacle = find_obstacle(trial)))
				checkup_add(checkup, trial->name, CHECK_SKIPPED, NULL, "%s",
					    obstacle);
			else if (checkup->verifies && trial->need != NEEDS_NOTHING && cores->len)
				run_on_each_kind(checkup, trial, cores);
			else
				run_trial(checkup, trial, trial->name, -1);
		}
		if (section->check)
			section->check(checkup);
	}
}
