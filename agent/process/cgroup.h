/* A cgroup's path, and the unit, container and pod that it names. No runtime is asked. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Counted by references, and never changed. A label that does not apply is NULL. */
typedef struct Cgroup {
	char *path, *unit, *container, *pod;
} Cgroup;

Cgroup *cgroup_new(const char *path);
/* These take NULL. */
Cgroup *cgroup_ref(Cgroup *cgroup);
void cgroup_unref(Cgroup *cgroup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cgroup, cgroup_unref)

/* The path that says most, of the hierarchies in the text of /proc/PID/cgroup. NULL if none. */
char *cgroup_choose_path(const char *text);
/* The same for a process. NULL if it has gone. */
char *cgroup_read_path(uint32_t pid);
/* Whether the kernel's ID for the cgroup at `path`, as samples give it, is `id`. */
bool cgroup_has_id(const char *path, uint64_t id);
