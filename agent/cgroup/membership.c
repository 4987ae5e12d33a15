#include "agent/cgroup/membership.h"

/* What the kernel adds to the path of a removed cgroup, which a zombie can still be in. */
#define DELETED " (deleted)"

/* The unified hierarchy has no controller's name. Then come those that runtimes set in v1. */
static const char *const hierarchies[] = { "", "name=systemd", "cpu", "memory", "pids" };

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
CgroupPath *membership_parse(const char *text)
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
	if (!chosen)
		return NULL;
	g_autofree char *path = g_strndup(chosen, strcspn(chosen, "\n"));

	if (g_str_has_suffix(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	return cgroup_path_new(path);
}

void membership_observe(struct membership *membership, CgroupPath *path, uint64_t time_ns)
{
	if (!path || time_ns < membership->latest_ns)
		return;
	if (!membership->latest || !g_str_equal(membership->latest->text, path->text)) {
		cgroup_path_unref(membership->earlier);
		membership->earlier = membership->latest;
		membership->earlier_ns = membership->latest_ns;
		membership->latest = cgroup_path_ref(path);
	}
	membership->latest_ns = time_ns;
}

void membership_merge(struct membership *membership, const struct membership *other)
{
	membership_observe(membership, other->earlier, other->earlier_ns);
	membership_observe(membership, other->latest, other->latest_ns);
}

CgroupPath *membership_at(const struct membership *membership, uint64_t time_ns)
{
	return membership->earlier && time_ns <= membership->earlier_ns ? membership->earlier
									: membership->latest;
}

void membership_clear(struct membership *membership)
{
	cgroup_path_unref(membership->earlier);
	cgroup_path_unref(membership->latest);
	*membership = (struct membership){ 0 };
}
