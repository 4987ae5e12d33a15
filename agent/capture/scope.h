/* A capture's target, found and checked: the tasks or CPUs on which its events are opened. */
#pragma once

#include "agent/capture/spec.h"
#include "agent/perf/cpus.h"
#include "agent/perf/descriptor.h"

struct scope_task {
	pid_t id, pid; /* they differ only for a thread */
	int exit_fd;   /* readable once the process has ended */
};

typedef struct Scope {
	enum target_kind kind;
	bool per_task;
	GArray *tasks;	  /* of struct scope_task: those that were named, where it is per task */
	GArray *threads;  /* of pid_t, where it is per task */
	struct cpus cpus; /* those wanted, online or not */
	struct cpus online;
	GArray *cgroup_fds;
	char *cgroup_path; /* of the first of them, or NULL */
} Scope;

/* Fails if there is no such target, or if this user may not measure it. */
Scope *scope_open(const struct target *target, GError **error);
void scope_free(Scope *scope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scope, scope_free)

/* A descriptor for a place in the cgroup of that path; or -1. */
int scope_open_cgroup(const char *path);

/* Lists a process's threads again. True if any is new. */
bool scope_refresh_threads(Scope *scope);
/* Whether it is per task, and every task that was named has ended. */
bool scope_has_ended(const Scope *scope);
/* Whether its tasks were running before the capture. */
bool scope_is_attached(const Scope *scope);
/* The place on `cpu` of one of its threads, or of its cgroups, by number. */
struct place scope_place(const Scope *scope, unsigned number, int cpu);

static inline const struct scope_task *scope_task(const Scope *scope, unsigned number)
{
	return &g_array_index(scope->tasks, struct scope_task, number);
}
