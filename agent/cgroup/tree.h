/*
 * The cgroups that exist now, as one tree. On cgroup v1 a path may be in several hierarchies, and
 * is still one cgroup here. One thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/cgroup/path.h"

/* The shallowest are kept. A further one is counted as part of its nearest ancestor. */
#define CGROUP_TREE_MAX 4096

enum hierarchy { HIERARCHY_V2, HIERARCHY_CPUACCT, HIERARCHY_CPU, HIERARCHY_MEMORY, HIERARCHIES };

struct cgroup {
	CgroupPath *path;
	struct cgroup *parent;	      /* NULL for the top */
	uint64_t inodes[HIERARCHIES]; /* 0 where it is not in that hierarchy */
	bool has_children;
	/* As of the latest scan: */
	bool is_new;	  /* it was made since the scan before, so its totals started from 0 */
	bool is_replaced; /* it was made in place of one with the same path */
	unsigned scan;
	uint64_t earlier_inodes[HIERARCHIES];
	uint64_t data[]; /* the caller's; zeros at first, and again when it is replaced */
};

typedef struct CgroupTree CgroupTree;

/* `mounts` has a folder or NULL for each hierarchy. `top` is a path, such as "/". */
CgroupTree *cgroup_tree_new(const char *const mounts[HIERARCHIES], const char *top,
			    size_t data_bytes);
void cgroup_tree_free(CgroupTree *tree);

/* False, and the tree is as it was, if cgroupfs does not answer. */
bool cgroup_tree_scan(CgroupTree *tree);
/* Of struct cgroup, each after its parent. Borrowed until the next scan. */
const GPtrArray *cgroup_tree_all(const CgroupTree *tree);
/* The cgroup of that path, or else its nearest ancestor; NULL if it is not below the top. */
struct cgroup *cgroup_tree_nearest(const CgroupTree *tree, const char *path);
/* At least how many the latest scan left out. */
unsigned cgroup_tree_left_out(const CgroupTree *tree);
/* NULL if it is not mounted. */
const char *cgroup_tree_mount(const CgroupTree *tree, enum hierarchy hierarchy);
