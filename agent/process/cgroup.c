#include "agent/process/cgroup.h"

#include "agent/files/proc.h"

#define CONTAINER_ID_LENGTH 64
#define HEX_DIGITS "0123456789abcdef"

/* The unified hierarchy has no controller's name. Then come those that runtimes set in v1. */
static const char *const hierarchies[] = { "", "name=systemd", "cpu", "memory", "pids" };
static const char *const unified_mounts[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };

/* "ID" with cgroupfs; "docker-ID.scope" or "POD.slice:cri-containerd:ID" with systemd. */
static char *container_in(const char *part, const char *parent)
{
	size_t length = strlen(part) - (g_str_has_suffix(part, ".scope") ? strlen(".scope") : 0);

	if (g_str_has_prefix(part, "lxc.payload."))
		return g_strdup(part + strlen("lxc.payload."));
	if (strcmp(parent, "lxc") == 0 && *part)
		return g_strdup(part);
	/* conmon watches a container from outside it. */
	if (length < CONTAINER_ID_LENGTH || strstr(part, "-conmon-"))
		return NULL;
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

Cgroup *cgroup_new(const char *path)
{
	Cgroup *cgroup = g_rc_box_new0(Cgroup);
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);

	cgroup->path = g_strdup(path);
	for (size_t i = 0; parts[i]; i++) {
		keep_innermost(&cgroup->unit, unit_in(parts[i]));
		keep_innermost(&cgroup->container, container_in(parts[i], i ? parts[i - 1] : ""));
		keep_innermost(&cgroup->pod, pod_in(parts[i]));
	}
	return cgroup;
}

Cgroup *cgroup_ref(Cgroup *cgroup)
{
	return cgroup ? g_rc_box_acquire(cgroup) : NULL;
}

static void clear_cgroup(void *pointer)
{
	Cgroup *cgroup = pointer;

	g_free(cgroup->path);
	g_free(cgroup->unit);
	g_free(cgroup->container);
	g_free(cgroup->pod);
}

void cgroup_unref(Cgroup *cgroup)
{
	if (cgroup)
		g_rc_box_release_full(cgroup, clear_cgroup);
}

/* Where a list of controllers, which ends at a colon, comes in `hierarchies`. */
static size_t rank_of(const char *list)
{
	size_t best = G_N_ELEMENTS(hierarchies);

	for (bool more = true; more;) {
		size_t length = strcspn(list, ",:");

		for (size_t rank = 0; rank < best; rank++)
			if (strncmp(list, hierarchies[rank], length) == 0 &&
			    !hierarchies[rank][length])
				best = rank;
		more = list[length] == ',';
		list += length + more;
	}
	return best;
}

/* A line is "NUMBER:CONTROLLERS:PATH". Where a hierarchy is not in use, every path is "/". */
char *cgroup_choose_path(const char *text)
{
	const char *chosen = NULL;
	size_t best = SIZE_MAX;

	for (const char *end; *text; text = end + (*end != '\0')) {
		end = strchrnul(text, '\n');
		const char *list = memchr(text, ':', end - text);
		const char *path = list ? memchr(list + 1, ':', end - list - 1) : NULL;

		if (!path || *++path != '/')
			continue;
		size_t rank = path + 1 == end ? G_N_ELEMENTS(hierarchies) + 1 : rank_of(list + 1);

		if (rank < best) {
			best = rank;
			chosen = path;
		}
	}
	return chosen ? g_strndup(chosen, strcspn(chosen, "\n")) : NULL;
}

static bool is_alive(uint32_t pid)
{
	char text[256];
	const char *name_end =
		proc_read((pid_t)pid, "stat", text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;

	return name_end && !g_str_has_prefix(name_end, ") Z");
}

char *cgroup_read_path(uint32_t pid)
{
	char text[8192];

	if (proc_read((pid_t)pid, "cgroup", text, sizeof(text)) <= 0)
		return NULL;
	g_autofree char *path = cgroup_choose_path(text);

	/* A zombie is shown at the root of each v1 hierarchy, wherever it ran. */
	if (g_strcmp0(path, "/") == 0 && !is_alive(pid))
		return NULL;
	return g_steal_pointer(&path);
}

bool cgroup_has_id(const char *path, uint64_t id)
{
	for (size_t i = 0; i < G_N_ELEMENTS(unified_mounts); i++) {
		g_autofree char *folder = g_strconcat(unified_mounts[i], path, NULL);

		if (cgroupfs_inode(folder) == id)
			return true;
	}
	return false;
}
