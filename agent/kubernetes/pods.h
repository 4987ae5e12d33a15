/*
 * The pods and containers of this node, by the IDs in their cgroups' paths. Names come from the
 * kubelet's log folders, which are listed when a new ID is seen. Workloads and pods' own labels
 * come from watch.h. There is one table for the whole agent. Any thread.
 */
#pragma once

#include "agent/cgroup/path.h"
#include "agent/kubernetes/pod.h"

#define POD_LOGS "/var/log/pods"
#define CONTAINER_LOGS "/var/log/containers"
#define POD_VALUE_SIZE (POD_MAX_NAME_BYTES + 1)

struct pod_lookup {
	unsigned version; /* it changes whenever any value may have */
	/* False if a log folder or the API should have a value, and has not given it yet. */
	bool is_whole;
};

/*
 * Call it before reading a pod's values. It may list the log folders, so hold no lock. `comm` is
 * the process's name, or NULL.
 */
struct pod_lookup pods_look_up(const CgroupPath *cgroup, const char *comm);
/* These copy a value into `buffer` and return that, or return NULL if there is none. */
const char *pods_value(const CgroupPath *cgroup, enum pod_field field, char *buffer);
const char *pods_container_name(const CgroupPath *cgroup, char *buffer);
/* Whether the API is watched, so that every pod has a workload, known or not. */
bool pods_have_workloads(void);

/* The rest is for the watch. */

void pods_expect_workloads(void);
/* Takes the pod. One that has ended is kept for a while, since samples of it may still come. */
void pods_put(Pod *pod, bool has_ended);
/* The API is about to name every pod again. Any that it leaves out has ended. */
void pods_begin_listing(void);

struct pod_totals {
	unsigned listed;  /* pods that the API says are on this node */
	uint64_t refused; /* names that a full table had no room for, and false mirrors */
};

struct pod_totals pods_totals(void);
