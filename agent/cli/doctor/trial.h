/* One test of the kernel against a known answer, and the ways to judge what it gave. */
#pragma once

#include "agent/cli/doctor/checkup.h"
#include "agent/cli/doctor/subject.h"

#define TRIAL_ADVICE "trust this host's figures of that kind no further than the audit does"

struct trial;

struct outcome {
	GString *expected, *measured;
	const char *objection; /* of the audit; or NULL. Borrowed from the run */
	const char *obstacle;  /* why it says nothing after all; or NULL. Likewise */
	bool wrong;
};

/* Called for each run. It replaces what is expected, and adds to what was measured. */
typedef void (*trial_judge)(const struct trial *trial, const SubjectRun *run,
			    struct outcome *outcome);

enum trial_need { NEEDS_NOTHING, NEEDS_PMU, NEEDS_BTS };

struct trial {
	const char *name;
	const char *events; /* ADDRESS in it is that of WORK_WRITE */
	enum subject_work work;
	trial_judge judge;
	double answer; /* of each event; 0 where the audit alone judges */
	const char *unit;
	double tolerance;
	uint64_t periods[2];  /* that `events` gives; 0 where they are only counted */
	unsigned first_known; /* the events before this one have no known answer */
	unsigned repeats, ring_pages;
	enum call_graph call_graph;
	enum trial_need need;
	bool only_to_verify;
};

/* Each count, each number of samples, and the audit's findings. */
void judge_counts(const struct trial *trial, const SubjectRun *run, struct outcome *outcome);
/* That every hit is in the profile once, whether or not it has callers. */
void judge_stacks(const struct trial *trial, const SubjectRun *run, struct outcome *outcome);
/* That samples' leaves are the loop's instructions. */
void judge_leaves(const struct trial *trial, const SubjectRun *run, struct outcome *outcome);
void judge_topdown(const struct trial *trial, const SubjectRun *run, struct outcome *outcome);

/* Tests the kernel's enabled and running times, and needs no PMU. */
void scaling_check(struct checkup *checkup);
