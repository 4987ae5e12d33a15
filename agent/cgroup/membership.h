/*
 * Which cgroup a process is in, according to /proc/PID/cgroup. No record tells of a move, so where
 * samples carry no cgroup ID, all that is known is where the process was each time it was read.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/cgroup/path.h"

/* The last two cgroups that a process was seen in, and when it was last seen in each. */
struct membership {
	CgroupPath *earlier, *latest;
	uint64_t earlier_ns, latest_ns;
};

/* The most telling path among the hierarchies in the text of /proc/PID/cgroup. NULL if none. */
CgroupPath *membership_parse(const char *text);

/* Notes that the process was in `path` at that time. Ignores NULL, and older news than it has. */
void membership_observe(struct membership *membership, CgroupPath *path, uint64_t time_ns);
void membership_merge(struct membership *membership, const struct membership *other);
/*
 * Borrowed, or NULL. The time between two readings that differ goes to the later cgroup, since a
 * job is put in its cgroup before it starts to work.
 */
CgroupPath *membership_at(const struct membership *membership, uint64_t time_ns);
void membership_clear(struct membership *membership);
