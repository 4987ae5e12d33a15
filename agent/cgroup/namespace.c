/*
 * A mount's root reads as "/../.." when the namespace's root is two levels below it. So that root
 * is the one folder at that depth under which this process is found, at the path that it has here.
 */
#include "agent/cgroup/namespace.h"

#include <unistd.h>

#include "agent/cgroup/layout.h"
#include "agent/files/folder.h"
#include "agent/perf/sysfs.h"

#define MAX_SEARCHED 65536 /* cgroups at one depth */

/* How many levels the namespace's root lies below that of the mount, or 0. */
static size_t depth_below(const char *mount)
{
	g_autofree char *table = NULL;
	size_t depth = 0;

	g_file_get_contents("/proc/self/mountinfo", &table, NULL, NULL);

	g_auto(GStrv) lines = g_strsplit(table ?: "", "\n", -1);

	/* The last mount at a place hides the others. */
	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, " ", 6);

		if (g_strv_length(fields) == 6 && g_str_equal(fields[4], mount))
			depth = fields[3][strspn(fields[3], "/.")]
					? 0
					: strlen(fields[3]) / strlen("/..");
	}
	return depth;
}

static bool holds_this_process(const char *mount, const char *root, const char *own_path)
{
	g_autofree char *file = g_strconcat(mount, root, own_path, "/cgroup.procs", NULL);
	g_autofree char *pids = NULL, *own = g_strdup_printf("%d", getpid());

	g_file_get_contents(file, &pids, NULL, NULL);

	g_auto(GStrv) lines = g_strsplit(pids ?: "", "\n", -1);

	return g_strv_contains((const char *const *)lines, own);
}

struct level {
	const char *parent;
	GPtrArray *paths;
};

static void add_child(void *context, const char *name, uint64_t inode, bool is_leaf)
{
	struct level *level = context;

	if (level->paths->len < MAX_SEARCHED)
		g_ptr_array_add(level->paths, g_strconcat(level->parent, "/", name, NULL));
}

/* NULL if there is no namespace, or its root cannot be found. */
static char *find_root(const char *mount, const char *own_path)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	size_t depth = depth_below(mount);

	if (depth)
		g_ptr_array_add(paths, g_strdup(""));
	while (depth--) {
		g_autoptr(GPtrArray) parents = paths;

		paths = g_ptr_array_new_with_free_func(g_free);
		for (unsigned i = 0; i < parents->len; i++) {
			g_autofree char *folder = g_strconcat(mount, parents->pdata[i], NULL);

			folder_list(folder, FOLDER_OF_CGROUPS, add_child,
				    &(struct level){ parents->pdata[i], paths });
		}
	}
	for (unsigned i = 0; i < paths->len; i++)
		if (holds_this_process(mount, paths->pdata[i], own_path))
			return g_strdup(paths->pdata[i]);
	return NULL;
}

/* From the number of each hierarchy, as text, to the host's path of the namespace's root there. */
static void *find_roots(void *unused)
{
	GHashTable *roots = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree char *own = sysfs_text("/proc/self/cgroup");
	g_auto(GStrv) lines = g_strsplit(own ?: "", "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

		if (g_strv_length(fields) != 3)
			continue;

		g_autofree char *controller = g_strndup(fields[1], strcspn(fields[1], ","));
		g_autofree char *mount = cgroup_layout_mount(controller);
		char *root = mount ? find_root(mount, fields[2]) : NULL;

		if (root)
			g_hash_table_insert(roots, g_strdup(fields[0]), root);
	}
	return roots;
}

char *cgroup_namespace_translate(const char *text)
{
	static GOnce once = G_ONCE_INIT;
	GHashTable *roots = g_once(&once, find_roots, NULL);

	if (!g_hash_table_size(roots))
		return g_strdup(text);

	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
		const char *root =
			g_strv_length(fields) == 3 ? g_hash_table_lookup(roots, fields[0]) : NULL;

		if (!root)
			continue;

		g_autofree char *joined = g_strconcat(root, fields[2], NULL);
		g_autofree char *path = g_canonicalize_filename(joined, "/");

		g_free(*line);
		*line = g_strjoin(":", fields[0], fields[1], path, NULL);
	}
	return g_strjoinv("\n", lines);
}
