#include "agent/labels/inspect.h"

#include <limits.h>

#include "agent/cgroup/membership.h"
#include "agent/cgroup/namespace.h"
#include "agent/files/proc.h"
#include "agent/labels/environment.h"
#include "tally/base/units.h"

#define MAX_ENVIRONMENT_BYTES (64 * KIB)
#define DELETED " (deleted)"

/* Fields of /proc/PID/stat, numbered as in proc(5), and the kernel's PF_ flags. */
#define FLAGS_FIELD 9
#define START_CODE_FIELD 26
#define FLAG_EXITING 0x4
#define FLAG_KERNEL_THREAD 0x200000

struct status {
	uint64_t flags;
	/* 0 until an exec has loaded the program, and 1 if the agent may not know. */
	uint64_t start_code;
};

static bool read_status(uint32_t tid, struct status *status)
{
	char text[1024];
	/* The name, which is field 2, may itself hold spaces and brackets. */
	const char *field =
		proc_read((pid_t)tid, "stat", text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;

	for (int number = 3; field && (field = strchr(field + 1, ' ')); number++) {
		if (number == FLAGS_FIELD)
			status->flags = g_ascii_strtoull(field, NULL, 10);
		if (number == START_CODE_FIELD) {
			status->start_code = g_ascii_strtoull(field, NULL, 10);
			return true;
		}
	}
	return false;
}

void inspect_name(uint32_t tid, char name[TASK_NAME_SIZE])
{
	char text[128];
	size_t length = proc_read_name((pid_t)tid, text, sizeof(text));

	/* The terminator takes the place of the newline. */
	g_strlcpy(name, text, CLAMP(length, 1, TASK_NAME_SIZE));
}

char *inspect_file_name(const char *path)
{
	const char *name = basename(path);

	return g_strndup(name,
			 strlen(name) - (g_str_has_suffix(name, DELETED) ? strlen(DELETED) : 0));
}

char *inspect_exe(uint32_t tid, uint64_t *address)
{
	char path[PATH_MAX];
	struct status status;

	if (!proc_read_link((pid_t)tid, "exe", path, sizeof(path)) || !read_status(tid, &status))
		return NULL;
	*address = status.start_code;
	return inspect_file_name(path);
}

static struct environment *read_environment(uint32_t tid, ssize_t *length)
{
	char bytes[MAX_ENVIRONMENT_BYTES];

	*length = proc_read((pid_t)tid, "environ", bytes, sizeof(bytes));
	if (*length <= 0)
		return NULL;

	struct environment *environment =
		environment_parse(bytes, *length, (size_t)*length < sizeof(bytes) - 1);

	explicit_bzero(bytes, *length);
	return environment;
}

struct environment *inspect_environment(uint32_t tid)
{
	ssize_t length;
	struct environment *environment = read_environment(tid, &length);
	struct status status;
	char auxv[16];

	if (length || !read_status(tid, &status))
		return environment;
	if (status.flags & FLAG_KERNEL_THREAD)
		return environment_parse("", 0, true);
	if (status.start_code <= 1)
		return NULL;
	/* The exec may have ended only since the first read. */
	environment = read_environment(tid, &length);
	/* It is truly empty only if another file that needs the same rights and memory is not. */
	if (!length && proc_read((pid_t)tid, "auxv", auxv, sizeof(auxv)) > 0)
		return environment_parse("", 0, true);
	return environment;
}

CgroupPath *inspect_cgroup(uint32_t tid)
{
	char text[8192];
	g_autofree char *on_host = proc_read((pid_t)tid, "cgroup", text, sizeof(text)) > 0
					   ? cgroup_namespace_translate(text)
					   : NULL;
	g_autoptr(CgroupPath) path = on_host ? membership_parse(on_host) : NULL;
	struct status status;

	/*
	 * An exiting task is shown at the root of each v1 hierarchy, wherever it ran. In a cgroup
	 * namespace that would be taken for the agent's own cgroup.
	 */
	if (path && (g_str_equal(path->text, "/") || !g_str_equal(on_host, text)) &&
	    (!read_status(tid, &status) || status.flags & FLAG_EXITING))
		return NULL;
	return g_steal_pointer(&path);
}
