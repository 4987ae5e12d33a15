/* Opening one event at one place. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "tally/base/error.h"

/* A task on one CPU or on all (-1); or a CPU, with every task (-1) or those of one cgroup. */
struct place {
	pid_t pid; /* or the descriptor of a cgroup's folder */
	int cpu;
	bool cgroup;
};

/* -1 and errno on failure. The soft limit on descriptors is raised if it is in the way. */
int descriptor_open(const struct perf_event_attr *attr, struct place place, int leader_fd);
/* Whether it would open. If not, errno says why. */
bool descriptor_opens(const struct perf_event_attr *attr, struct place place);
/* Fails with "cannot ACTION", the cause that errno gives, and the remedy for a full table. */
bool descriptor_fail(GError **error, const char *action);
/* Closes it unless it is -1, and sets it to that. Leaves errno alone. */
void descriptor_close(int *fd);

/* A disabled event that counts nothing, keeps time by CLOCK_MONOTONIC and needs no privilege. */
struct perf_event_attr descriptor_dummy(void);
