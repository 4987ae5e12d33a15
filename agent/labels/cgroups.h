/* Decides a sample's cgroup: from its cgroup ID where that tells, else from /proc. One thread. */
#pragma once

#include "agent/cgroup/index.h"
#include "agent/cgroup/layout.h"
#include "agent/labels/placement.h"

struct cgroups {
	struct cgroup_layout layout;
	CgroupIndex *index;
	CgroupPath *root, *unknown;
	uint64_t n_unlabelled; /* samples whose cgroup is unknown because its read was put off */
};

/* `layout` is NULL for records from a file. Takes the name of its mount. */
void cgroups_init(struct cgroups *cgroups, const struct cgroup_layout *layout);
void cgroups_clear(struct cgroups *cgroups);

/*
 * Borrowed until the next call. Its path is LABEL_UNKNOWN if a live task's could not be found.
 * `lookahead` is NULL for records from a file, and the result is then NULL unless the file tells.
 */
CgroupPath *cgroups_find(struct cgroups *cgroups, struct placement *placement, Lookahead *lookahead,
			 const struct task_id *task);
