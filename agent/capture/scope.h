/* A capture's target, found and checked: the tasks or CPUs on which its events are opened. */
#pragma once

#include "agent/capture/spec.h"
#include "agent/perf/cpus.h"
#include "agent/perf/descriptor.h"

typedef struct Scope {
	enum target_kind kind;
	bool per_task;
	pid_t pid;
	GArray *threads;  /* of pid_t, where it is per task */
	struct cpus cpus; /* those wanted, online or not */
	struct cpus online;
	int cgroup_fd;
	int exit_fd; /* readable once the process has ended; -1 for other targets */
} Scope;

/* Fails if there is no such target, or if this user may not measure it. */
Scope *scope_open(const struct target *target, GError **error);
void scope_free(Scope *scope);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scope, scope_free)

/* Lists a process's threads again. True if any is new. */
bool scope_refresh_threads(Scope *scope);
/* The place of the target on `cpu`. `thread` counts only where it is per task. */
struct place scope_place(const Scope *scope, unsigned thread, int cpu);
