#include "agent/capture/scope.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/files/proc.h"
#include "agent/perf/probe.h"
#include "agent/perf/sysfs.h"

#define MAX_NAMED_TASKS 1024

struct place scope_place(const Scope *scope, unsigned number, int cpu)
{
	if (scope->per_task)
		return (struct place){ g_array_index(scope->threads, pid_t, number), cpu };
	if (scope->cgroup_fds->len)
		return (struct place){ g_array_index(scope->cgroup_fds, int, number), cpu, true };
	return (struct place){ -1, cpu };
}

bool scope_is_attached(const Scope *scope)
{
	return scope->kind == TARGET_PROCESS || scope->kind == TARGET_THREADS;
}

bool scope_has_ended(const Scope *scope)
{
	for (unsigned i = 0; i < scope->tasks->len; i++) {
		const struct scope_task *task = scope_task(scope, i);

		if (poll(&(struct pollfd){ task->exit_fd, POLLIN }, 1, 0) != 1 &&
		    proc_exists(task->id))
			return false;
	}
	return scope->per_task;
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

	scope->threads = g_array_new(false, false, sizeof(pid_t));
	for (unsigned i = 0; i < scope->tasks->len; i++) {
		g_autoptr(GArray) threads = proc_threads(scope_task(scope, i)->pid);

		g_array_append_vals(scope->threads, threads->data, threads->len);
	}
	for (unsigned i = 0; i < scope->threads->len; i++)
		any_new |= !g_array_binary_search(known, &g_array_index(scope->threads, pid_t, i),
						  compare_threads, NULL);
	g_array_sort(scope->threads, compare_threads);
	return any_new;
}

/* 0 if there is no such thread. */
static pid_t process_of(pid_t tid)
{
	char status[512];
	const char *line = proc_read(tid, "status", status, sizeof(status)) > 0
				   ? strstr(status, "\nTgid:")
				   : NULL;

	return line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : 0;
}

static bool add_task(Scope *scope, pid_t id, GError **error)
{
	bool is_thread = scope->kind == TARGET_THREADS;
	struct scope_task task = { id, is_thread ? process_of(id) : id };

	for (unsigned i = 0; i < scope->tasks->len; i++)
		if (scope_task(scope, i)->id == id)
			return true;
	task.exit_fd = (int)syscall(SYS_pidfd_open, task.pid, 0);
	if (task.exit_fd >= 0) {
		g_array_append_val(scope->tasks, task);
		g_array_append_val(scope->threads, id);
		return true;
	}
	if (errno == ESRCH || task.pid <= 0)
		return tally_fail(error, TALLY_ERROR_NOT_FOUND, "there is no %s %d",
				  is_thread ? "thread" : "process", id);
	if (errno == EINVAL || errno == ENOENT)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%d is a thread, not a process\n"
				  "  give the Tgid that /proc/%d/status shows",
				  id, id);
	return tally_fail(error, TALLY_ERROR_FAILED, "cannot watch process %d: pidfd_open: %s", id,
			  g_strerror(errno));
}

static bool find_tasks(Scope *scope, const struct target *target, GError **error)
{
	g_auto(GStrv) ids = g_strsplit(target->ids ?: "", ",", MAX_NAMED_TASKS);
	guint64 number;

	if (!*ids && !add_task(scope, target->pid, error))
		return false;
	for (char **id = ids; *id; id++) {
		if (!g_ascii_string_to_unsigned(g_strstrip(*id), 10, 1, INT32_MAX, &number, NULL))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"'%.40s' is not an ID\n  give up to %d whole numbers, as in 12,13",
				*id, MAX_NAMED_TASKS);
		if (!add_task(scope, (pid_t)number, error))
			return false;
	}
	g_array_sort(scope->threads, compare_threads);
	scope_refresh_threads(scope);
	return true;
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
static char *find_mount(void)
{
	return sysfs_find_mount("cgroup", "perf_event") ?: sysfs_find_mount("cgroup2", NULL);
}

int scope_open_cgroup(const char *path)
{
	g_autofree char *mount = find_mount();
	g_autofree char *folder = mount ? g_build_filename(mount, path, NULL) : NULL;

	return folder ? open_cgroup(folder) : -1;
}

/* As labels have it, however it was typed. */
static char *path_below(const char *mount, int fd)
{
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *folder = g_file_read_link(link, NULL);

	return g_strdup(folder && g_str_has_prefix(folder, mount) && folder[strlen(mount)]
				? folder + strlen(mount)
				: "/");
}

static bool find_cgroup(Scope *scope, const char *name, GError **error)
{
	g_autofree char *mount = find_mount();

	if (!mount)
		return tally_fail(
			error, TALLY_ERROR_UNSUPPORTED,
			"no cgroup file system with the perf_event controller is mounted");

	int fd = scope_open_cgroup(name);

	if (fd < 0 && g_path_is_absolute(name))
		fd = open_cgroup(name);
	if (fd < 0)
		return tally_fail(error, TALLY_ERROR_NOT_FOUND,
				  "there is no cgroup '%s'\n  name a folder of %s", name, mount);
	g_array_append_val(scope->cgroup_fds, fd);
	scope->cgroup_path = scope->cgroup_path ?: path_below(mount, fd);
	return true;
}

static bool find_target(Scope *scope, const struct target *target, GError **error)
{
	switch (target->kind) {
	case TARGET_CPUS:
		return find_cpus(scope, target->cpus, error);
	case TARGET_CGROUP:
		for (const char *const *name = target->cgroups; name && *name; name++)
			if (!find_cgroup(scope, *name, error))
				return false;
		return target->cgroups || find_cgroup(scope, target->cgroup, error);
	case TARGET_HOST:
		return true;
	default:
		return find_tasks(scope, target, error);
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
				  scope_task(scope, 0)->pid);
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
	return tally_fail(error, TALLY_ERROR_NOT_FOUND, "process %d has ended",
			  scope_task(scope, 0)->pid);
}

static void clear_task(void *task)
{
	descriptor_close(&((struct scope_task *)task)->exit_fd);
}

Scope *scope_open(const struct target *target, GError **error)
{
	g_autoptr(Scope) scope = g_new(Scope, 1);

	*scope = (Scope){ .kind = target->kind,
			  .tasks = g_array_new(false, false, sizeof(struct scope_task)),
			  .threads = g_array_new(false, false, sizeof(pid_t)),
			  .cgroup_fds = g_array_new(false, false, sizeof(int)) };
	scope->per_task = scope_is_attached(scope) || target->kind == TARGET_COMMAND;
	g_array_set_clear_func(scope->tasks, clear_task);
	g_array_set_clear_func(scope->cgroup_fds, (GDestroyNotify)descriptor_close);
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
	g_array_unref(scope->tasks);
	g_array_unref(scope->cgroup_fds);
	g_free(scope->cgroup_path);
	g_free(scope);
}
