#include "agent/cgroup/path.h"

#include <stdbool.h>

#define CONTAINER_ID_LENGTH 64
#define ECS_TASK_LENGTH 32
#define UUID_LENGTH 36
#define HEX_DIGITS "0123456789abcdef"

static bool is_uuid(const char *text)
{
	return strspn(text, HEX_DIGITS "-") == UUID_LENGTH;
}

/* ECS has "TASK/TASK-NUMBER". Nomad has "ALLOCATION.TASK.scope", or "ALLOCATION-TASK" on v1. */
static char *task_in(const char *part, size_t length, const char *parent)
{
	const char *number = part + MIN(length, ECS_TASK_LENGTH + 1);
	bool of_ecs = strspn(part, HEX_DIGITS) == ECS_TASK_LENGTH && part[ECS_TASK_LENGTH] == '-' &&
		      *number && !number[strspn(number, G_CSET_DIGITS)];
	bool in_nomad = g_str_has_prefix(parent, "nomad") || g_str_has_prefix(parent, "share") ||
			g_str_has_prefix(parent, "reserve");
	g_autofree char *allocation = in_nomad ? g_strndup(part, UUID_LENGTH) : NULL;

	return of_ecs || (in_nomad && is_uuid(allocation) && length > UUID_LENGTH + 1)
		       ? g_strndup(part, length)
		       : NULL;
}

/* "ID" with cgroupfs; "docker-ID.scope" or "POD.slice:cri-containerd:ID" with systemd. */
static char *container_in(const char *part, const char *parent)
{
	size_t length = strlen(part) - (g_str_has_suffix(part, ".scope") ? strlen(".scope") : 0);

	if (g_str_has_prefix(part, "lxc.payload."))
		return g_strdup(part + strlen("lxc.payload."));
	if (strcmp(parent, "lxc") == 0 && *part)
		return g_strdup(part);
	/* Cloud Foundry's Garden has a handle, and Mesos a UUID. */
	if ((strcmp(parent, "garden") == 0 || strcmp(parent, "mesos") == 0) &&
	    g_ascii_isxdigit(*part) && strchr(part, '-'))
		return g_strdup(part);
	if (g_str_has_prefix(part, "systemd-nspawn@") && g_str_has_suffix(part, ".service"))
		return g_strndup(strchr(part, '@') + 1, length - strlen("systemd-nspawn@.service"));
	/* conmon watches a container from outside it. */
	if (strstr(part, "-conmon-"))
		return NULL;
	char *task = task_in(part, length, parent);

	if (task || length < CONTAINER_ID_LENGTH)
		return task;
	const char *id = part + length - CONTAINER_ID_LENGTH;

	if (strspn(id, HEX_DIGITS) != CONTAINER_ID_LENGTH || (id > part && !strchr("-:", id[-1])))
		return NULL;
	return g_strndup(id, CONTAINER_ID_LENGTH);
}

/* "podUID" with cgroupfs; "kubepods-burstable-podUID.slice", with '_' for '-', with systemd. */
static char *pod_in(const char *part)
{
	const char *mark = g_str_has_prefix(part, "pod") ? part : strstr(part, "-pod");

	if (!mark)
		return NULL;
	const char *uid = strchr(mark, 'd') + 1;
	size_t length = strspn(uid, HEX_DIGITS "-_");

	/* A static pod's UID is a hash, with no dashes. */
	if ((length != 36 && length != 32) || (uid[length] && uid[length] != '.'))
		return NULL;
	return g_strdelimit(g_strndup(uid, length), "_", '-');
}

static char *unit_in(const char *part)
{
	bool is_unit = g_str_has_suffix(part, ".service") || g_str_has_suffix(part, ".scope");

	return is_unit ? g_strdup(part) : NULL;
}

static void keep_innermost(char **label, char *found)
{
	if (found) {
		g_free(*label);
		*label = found;
	}
}

CgroupPath *cgroup_path_new(const char *text)
{
	CgroupPath *path = g_atomic_rc_box_new0(CgroupPath);
	g_auto(GStrv) parts = g_strsplit(text, "/", -1);

	path->text = g_strdup(text);
	for (size_t i = 0; parts[i]; i++) {
		keep_innermost(&path->unit, unit_in(parts[i]));
		keep_innermost(&path->container, container_in(parts[i], i ? parts[i - 1] : ""));
		keep_innermost(&path->pod, pod_in(parts[i]));
	}
	return path;
}

CgroupPath *cgroup_path_ref(CgroupPath *path)
{
	return path ? g_atomic_rc_box_acquire(path) : NULL;
}

static void clear_path(void *pointer)
{
	CgroupPath *path = pointer;

	g_free(path->text);
	g_free(path->unit);
	g_free(path->container);
	g_free(path->pod);
}

void cgroup_path_unref(CgroupPath *path)
{
	if (path)
		g_atomic_rc_box_release_full(path, clear_path);
}
