/* A cgroup's path, and the unit, container and pod that it names. No container runtime is asked. */
#pragma once

#include <glib.h>

/*
 * Counted by references and never changed, so any thread may use it. What does not apply is NULL.
 */
typedef struct CgroupPath {
	char *text, *unit, *container, *pod;
} CgroupPath;

CgroupPath *cgroup_path_new(const char *text);
/* These take NULL. */
CgroupPath *cgroup_path_ref(CgroupPath *path);
void cgroup_path_unref(CgroupPath *path);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CgroupPath, cgroup_path_unref)
