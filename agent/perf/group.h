/*
 * One group of events, open at one place. It is enabled and disabled whole, and read as differences
 * from the previous read. One thread at a time.
 */
#pragma once

#include <stdint.h>

#include "agent/perf/descriptor.h"

typedef struct Group Group;

/* What one event did over one interval, or the sum of several. */
struct interval {
	uint64_t count, enabled_ns, running_ns;
	uint64_t estimate;	 /* the count, scaled up to the enabled time */
	uint64_t unscheduled_ns; /* enabled time that the estimate leaves out */
	uint64_t lost;
	uint64_t
		throttled; /* of the count, what a sampled tracepoint missed while it was stopped */
};

/*
 * The first attr leads, and each must ask for both times in its read_format. NULL and errno on
 * failure, with `*failed` the member that did not open.
 */
Group *group_open(const struct perf_event_attr *attrs, unsigned n_members, struct place place,
		  unsigned *failed);
void group_free(Group *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Group, group_free)

/*
 * Whether counting events get the PMU together on that CPU. The kernel opens any group that an
 * empty PMU would fit, and never runs one that does not fit beside pinned events, such as the NMI
 * watchdog's. True if that cannot be found out.
 */
bool group_gets_counters(const struct perf_event_attr *attrs, unsigned n_members, int cpu);

int group_fd(const Group *group, unsigned member);
/* Before it is enabled. False if the kernel refuses the filter. */
bool group_set_filter(Group *group, unsigned member, const char *filter);
void group_enable(Group *group);
void group_disable(Group *group);

/* Gives each member's interval since the last call. Re-arms a pinned group that lost its place. */
void group_read(Group *group, struct interval *intervals);
/* For an enabled group on a whole CPU: whether the kernel stopped it as the CPU went offline. */
bool group_is_dead(const Group *group);

void interval_add(struct interval *total, const struct interval *more);
