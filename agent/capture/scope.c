#include "agent/capture/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/files/proc.h"
#include "agent/perf/probe.h"
#include "agent/perf/sysfs.h"

struct place scope_place(const Scope *scope, unsigned thread, int cpu)
{
	if (scope->per_task)
		return (struct place){ g_array_index(scope->threads, pid_t, thread), cpu };
	return (struct place){ scope->cgroup_fd, cpu, scope->cgroup_fd >= 0 };
}

static int compare_threads(const void *a, const void *b)
{
	return *(const pid_t *)a - *(const pid_t *)b;
}

bool scope_refresh_threads(Scope *scope)
{
	if (scope->kind != TARGET_PROCESS)
		return false;

	g_autoptr(GArray) known = g_steal_pointer(&scope->threads);
	bool any_new = false;

	scope->threads = proc_threads(scope->pid);
	for (unsigned i = 0; i < scope->threads->len; i++)
		any_new |= !g_array_binary_search(known, &g_array_index(scope->threads, pid_t, i),
						  compare_threads, NULL);
	g_array_sort(scope->threads, compare_threads);
	return any_new;
}

static bool find_process(Scope *scope, GError **error)
{
	scope->exit_fd = (int)syscall(SYS_pidfd_open, scope->pid, 0);
	if (scope->exit_fd >= 0) {
		g_array_append_val(scope->threads, scope->pid);
		scope_refresh_threads(scope);
		return true;
	}
	if (errno == ESRCH || scope->pid <= 0)
		return tally_fail(error, TALLY_ERROR_NOT_FOUND, "there is no process %d",
				  scope->pid);
	if (errno == EINVAL || errno == ENOENT)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%d is a thread, not a process\n"
				  "  give the Tgid that /proc/%d/status shows",
				  scope->pid, scope->pid);
	return tally_fail(error, TALLY_ERROR_FAILED, "cannot watch process %d: pidfd_open: %s",
			  scope->pid, g_strerror(errno));
}

static bool find_cpus(Scope *scope, const char *list, GError **error)
{
	if (!cpus_parse(list, &scope->cpus, error))
		return false;
	CPUS_FOREACH (cpu, &scope->cpus) {
		if (cpus_has(&scope->online, cpu))
			continue;

		g_autofree char *online = sysfs_text("/sys/devices/system/cpu/online");

		return tally_fail(error, TALLY_ERROR_INVALID,
				  "CPU %d is not online\n  choose among %s", cpu, online);
	}
	return true;
}

static int open_cgroup(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;

	if (fd >= 0 && (fstatfs(fd, &system) < 0 || (system.f_type != CGROUP2_SUPER_MAGIC &&
						     system.f_type != CGROUP_SUPER_MAGIC)))
		descriptor_close(&fd);
	return fd;
}

/* The perf_event controller is on the v2 hierarchy unless a v1 mount has claimed it. */
static bool find_cgroup(Scope *scope, const char *name, GError **error)
{
	g_autofree char *v1 = sysfs_find_mount("cgroup", "perf_event");
	g_autofree char *mount = v1 ? g_steal_pointer(&v1) : sysfs_find_mount("cgroup2", NULL);

	if (!mount)
		return tally_fail(
			error, TALLY_ERROR_UNSUPPORTED,
			"no cgroup file system with the perf_event controller is mounted");

	g_autofree char *below = g_build_filename(mount, name, NULL);

	scope->cgroup_fd = open_cgroup(below);
	if (scope->cgroup_fd < 0 && g_path_is_absolute(name))
		scope->cgroup_fd = open_cgroup(name);
	return scope->cgroup_fd >= 0 ||
	       tally_fail(error, TALLY_ERROR_NOT_FOUND,
			  "there is no cgroup '%s'\n  name a folder of %s", name, mount);
}

static bool find_target(Scope *scope, const struct target *target, GError **error)
{
	switch (target->kind) {
	case TARGET_CPUS:
		return find_cpus(scope, target->cpus, error);
	case TARGET_CGROUP:
		return find_cgroup(scope, target->cgroup, error);
	case TARGET_HOST:
		return true;
	default:
		return find_process(scope, error);
	}
}

static bool fail_forbidden(const Scope *scope, GError **error)
{
	g_autofree char *paranoid = sysfs_text("/proc/sys/kernel/perf_event_paranoid");
	const char *level = paranoid ? paranoid : "unknown";

	if (!probe_has(PROBE_OWN_TASKS))
		return tally_fail(
			error, TALLY_ERROR_DENIED,
			"perf_event_open is not permitted: perf_event_paranoid is %s\n  %s", level,
			probe_remedy(PROBE_OWN_TASKS));
	if (scope->per_task)
		return tally_fail(error, TALLY_ERROR_DENIED,
				  "cannot measure process %d: it is another user's, or privileged\n"
				  "  run as root, or grant CAP_PERFMON",
				  scope->pid);
	return tally_fail(error, TALLY_ERROR_DENIED,
			  "cannot measure %s: perf_event_paranoid is %s\n  run as root, grant "
			  "CAP_PERFMON, or measure one command: tally-agent stat -- COMMAND",
			  scope->kind == TARGET_CGROUP ? "a cgroup" : "whole CPUs", level);
}

/* Leaves a living thread first in the list: a process can outlive the thread that began it. */
static bool check_access(Scope *scope, GError **error)
{
	struct perf_event_attr dummy = descriptor_dummy();
	struct cpus usable = scope->cpus;

	cpus_intersect(&usable, &scope->online);
	while (!scope->per_task || scope->threads->len) {
		if (descriptor_opens(&dummy, scope_place(scope, 0, cpus_next(&usable, -1))))
			return true;
		if (errno == EACCES || errno == EPERM)
			return fail_forbidden(scope, error);
		if (scope->kind == TARGET_CGROUP && (errno == ENOENT || errno == EBADF))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"that cgroup has no perf_event controller\n  on cgroup v2 it "
				"comes with any other: write +pids to the root's "
				"cgroup.subtree_control");
		if (errno != ESRCH || !scope->per_task)
			return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
					  "perf_event_open fails here: %s", g_strerror(errno));
		g_array_remove_index(scope->threads, 0);
	}
	return tally_fail(error, TALLY_ERROR_NOT_FOUND, "process %d has ended", scope->pid);
}

Scope *scope_open(const struct target *target, GError **error)
{
	g_autoptr(Scope) scope = g_new(Scope, 1);

	*scope = (Scope){ .kind = target->kind,
			  .per_task =
				  target->kind == TARGET_PROCESS || target->kind == TARGET_COMMAND,
			  .pid = target->pid,
			  .threads = g_array_new(false, false, sizeof(pid_t)),
			  .cgroup_fd = -1,
			  .exit_fd = -1 };
	/* A task's event can wait on an offline CPU, so hotplug needs no more care than this. */
	if (!cpus_read("online", &scope->online, error) ||
	    !cpus_read(scope->per_task ? "present" : "possible", &scope->cpus, error) ||
	    !find_target(scope, target, error) || !check_access(scope, error))
		return NULL;
	return g_steal_pointer(&scope);
}

void scope_free(Scope *scope)
{
	if (!scope)
		return;
	g_array_unref(scope->threads);
	descriptor_close(&scope->cgroup_fd);
	descriptor_close(&scope->exit_fd);
	g_free(scope);
}
