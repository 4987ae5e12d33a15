/* How this host's cgroup hierarchies are set up, and so what a sample's cgroup ID can tell. */
#pragma once

#include <stdbool.h>

struct cgroup_layout {
	/* IDs are those of cgroup v2. Otherwise they say only that a task has moved. */
	bool has_v2_ids;
	/* Even the root's ID is the whole truth, so /proc/PID/cgroup need not be watched. */
	bool ids_suffice;
	char *v2_mount; /* NULL if there is none, or `has_v2_ids` is false; the caller frees it */
};

/* `has_ids` is whether samples carry a cgroup ID at all, as they can from Linux 5.7. */
struct cgroup_layout cgroup_layout_read(bool has_ids);
/* Where the v1 hierarchy of that controller is mounted, or for "" the v2 one; or NULL. */
char *cgroup_layout_mount(const char *controller);
