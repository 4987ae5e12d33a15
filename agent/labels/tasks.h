/*
 * The threads and processes of one capture, as they were at the time of the latest record: their
 * names, programs and cgroups. What records do not tell is read from /proc, but is believed only if
 * it has not changed since the sample. One thread.
 */
#pragma once

#include "agent/cgroup/layout.h"
#include "agent/labels/lookahead.h"
#include "agent/stacks/resolver.h"

typedef struct Tasks Tasks;

/* What the labeller has worked out for one thread. */
struct label_cache {
	uint32_t window; /* in which it holds; set to 0 whenever the thread changes */
	uint32_t label_set;
	bool has_label_set, is_included;
};

/*
 * Borrows `resolver`, which gives build IDs. `layout` is NULL for records from a file, whose pids
 * mean nothing to this host's /proc. Otherwise the name of its mount is taken.
 */
Tasks *tasks_new(Resolver *resolver, const struct cgroup_layout *layout);
void tasks_free(Tasks *tasks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tasks, tasks_free)

/* It must be given each live record before tasks_apply() is. NULL for records from a file. */
Lookahead *tasks_lookahead(Tasks *tasks);

/* Follows FORK, COMM, MMAP2, EXIT and CGROUP, in order of time. */
void tasks_apply(Tasks *tasks, const struct record *record);
/* Some of those records were lost, so what is known of live tasks must be read again. */
void tasks_distrust(Tasks *tasks);
/* Between windows: lets go of exited threads and removed cgroups. */
void tasks_trim(Tasks *tasks);

/* Samples that lack labels because reads were too slow, or Kubernetes had not named their pod. */
struct unlabelled {
	uint64_t samples;
	bool were_filtered; /* by such a label, so that they may have been rejected wrongly */
};

/* Says that samples are filtered by a label that they may lack in that way. */
void tasks_note_filter(Tasks *tasks);
/* Since the last call. */
struct unlabelled tasks_take_unlabelled(Tasks *tasks);

/* Fills in `task`. It and the thread's cache are valid until the next call. */
struct label_cache *tasks_find(Tasks *tasks, const struct task_id *id, struct task *task);
