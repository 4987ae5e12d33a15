/*
 * The path of each cgroup ID that samples carry. An ID is exact even for a task that has just moved
 * or has since exited. The index scans cgroupfs for the cgroups that are older than the capture,
 * and is told of newer ones, so it can also name one that has been removed. One thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/cgroup/path.h"

/* A sample has this ID also where the kernel does not track the hierarchy that the host uses. */
#define CGROUP_ROOT_ID 1
#define CGROUP_INDEX_MAX 65536

typedef struct CgroupIndex CgroupIndex;

/* `mount` is the folder of the cgroup v2 hierarchy, or NULL if there is none to look in. */
CgroupIndex *cgroup_index_new(const char *mount);
void cgroup_index_free(CgroupIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CgroupIndex, cgroup_index_free)

/* Whether it sees the whole hierarchy. In a cgroup namespace the mount may show only a part. */
bool cgroup_index_is_complete(const CgroupIndex *index);

/* Adds a cgroup that a record tells of. */
void cgroup_index_add(CgroupIndex *index, uint64_t id, const char *path);
/* Borrowed until the next call; NULL if the ID is not in the index. */
CgroupPath *cgroup_index_find(CgroupIndex *index, uint64_t id);
/*
 * Looks in cgroupfs for an ID that is not in the index: at `guess`, which may be NULL, and then
 * everywhere. Returns what cgroup_index_find() then would.
 */
CgroupPath *cgroup_index_search(CgroupIndex *index, uint64_t id, CgroupPath *guess);
/* Between windows: forgets cgroups that were removed a while ago. */
void cgroup_index_trim(CgroupIndex *index);
