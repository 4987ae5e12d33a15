/*
 * How a capture's events will be opened: what was asked for, settled against what this kernel and
 * this user can do. Read-only once it is made.
 */
#pragma once

#include "agent/capture/perf_row.h"
#include "agent/capture/scope.h"
#include "agent/perf/event.h"
#include "agent/perf/group.h"

/* Why an event is not opened. */
struct refusal {
	char *problem; /* NULL if it is */
	bool unfit;    /* it opens alone, but not in its group */
};

typedef struct Plan {
	GArray *events; /* of struct event: the sampled ones, then the counted ones */
	unsigned n_events;
	/* One for each event, and one more for the dummy that writes records about tasks. */
	struct perf_row *rows;
	struct refusal *refusals; /* one for each event */
	unsigned n_sampling;
	bool cgroup_ids; /* each sample carries one */
	bool starts_at_exec;
	GPtrArray *notes;
	/*
	 * The kernel waits some 30 ms as a tracepoint's last event closes, so trials stay open
	 * until the real events are.
	 */
	GPtrArray *trials;
} Plan;

Plan *plan_make(const struct capture_spec *spec, const Scope *scope, GError **error);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

static inline struct event *plan_event(const Plan *plan, unsigned index)
{
	return event_at(plan->events, index);
}

/* Whether the event writes samples of its own, and so needs rings. */
bool plan_is_sampling(const Plan *plan, unsigned index);

/* The index of `wall-clock`, or -1 if that is not sampled. */
int plan_find_wall_clock(const Plan *plan);

/* The members that opened of one group. The dummy is a group of its own. */
struct members {
	unsigned n;
	unsigned index[TALLY_MAX_READINGS];
};

/* Finds the first group at or after event `*next`, and moves that past it. False at the end. */
bool plan_next_group(const Plan *plan, unsigned *next, struct members *members);
/* Fills in one attr for each member. False if any of them does not count on that CPU. */
bool plan_attrs(const Plan *plan, const struct members *members, int cpu,
		struct perf_event_attr *attrs);
/* Where a group of events is opened on that CPU; if it is per task, for the first thread. */
struct place plan_place(const Plan *plan, const Scope *scope, const struct members *members,
			int cpu);
/* Reads an open copy of the group, with each count in its event's own unit. */
void plan_read_group(const Plan *plan, const struct members *members, Group *group,
		     struct interval *intervals);
/* Whether a task's group must be opened once for each CPU. */
bool plan_is_per_cpu(const Plan *plan, const struct members *members);

/* Says something that could not be done as asked, unless it has been said. */
void plan_note(Plan *plan, const char *format, ...) G_GNUC_PRINTF(2, 3);
