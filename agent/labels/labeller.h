/*
 * Gives each sample of a capture its label set, and applies the capture's `include`. Both are
 * worked out once a window for each thread, and again only if the thread changes. One thread.
 */
#pragma once

#include "agent/labels/tasks.h"
#include "tally/base/selector.h"

/* Stands for the values that a label has beyond its limit. */
#define LABEL_OTHER "[other]"

typedef struct Labeller Labeller;

struct label_options {
	bool always_on;	 /* and so without the labels that are only for captures on demand */
	bool wall_clock; /* and so with the labels of that event */
	/* NULL, or the source's labels as NAME=VALUE. They take the place of samples' namesakes. */
	char *const *source_labels;
	/*
	 * NULL, or a NULL-terminated list: samples that none of them selects are dropped. Terms
	 * about labels that no sample can have are ignored.
	 */
	const TallySelector *const *include;
};

/* Refuses a selector that names a label which such a capture's samples cannot have. */
bool labeller_check_include(const char *selector, bool always_on, GError **error);

/* Borrows `tasks`, which only samples need, and `options->include`. */
Labeller *labeller_new(Tasks *tasks, const struct label_options *options);
void labeller_free(Labeller *labeller);

/* Declares the labels in a new window's builder, which it borrows until the next call. */
void labeller_begin(Labeller *labeller, TallyBuilder *builder);
/* Looks a sample's thread up. False if `include` leaves the sample out. */
bool labeller_selects(Labeller *labeller, const struct task_id *id, int cpu);
/* The label set of that sample. `overflowed` says whether it holds LABEL_OTHER. */
uint32_t labeller_label_set(Labeller *labeller, bool *overflowed);
/* That sample's thread, borrowed until the next look-up. */
const struct task *labeller_task(const Labeller *labeller);
/* The label set of a cgroup's counts. `task` need only have a cgroup, an environment and a comm. */
uint32_t labeller_cgroup_label_set(Labeller *labeller, const struct task *task);
