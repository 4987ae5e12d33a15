#include "agent/cgroup/layout.h"

#include "agent/perf/sysfs.h"

struct cgroup_layout cgroup_layout_read(bool has_ids)
{
	/* A line for each hierarchy, mounted here or not, and that of v2 comes last. */
	g_autofree char *hierarchies = sysfs_text("/proc/self/cgroup");

	/*
	 * The ID is of the perf_event controller's cgroup, and a v1 hierarchy may have claimed it.
	 */
	if (!has_ids || !hierarchies || strstr(hierarchies, "perf_event:") ||
	    strstr(hierarchies, "perf_event,"))
		return (struct cgroup_layout){ 0 };

	char *mount = sysfs_find_mount("cgroup2", NULL);
	/* Until some controller is enabled below the root, every task may have the root's ID. */
	g_autofree char *enabled = mount ? sysfs_text("%s/cgroup.subtree_control", mount) : NULL;

	return (struct cgroup_layout){
		.has_v2_ids = true,
		.ids_suffice = g_str_has_prefix(hierarchies, "0::") && enabled && *enabled,
		.v2_mount = mount,
	};
}

char *cgroup_layout_mount(const char *controller)
{
	return *controller ? sysfs_find_mount("cgroup", controller)
			   : sysfs_find_mount("cgroup2", NULL);
}
