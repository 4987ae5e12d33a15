#include "agent/cgroup/tree.h"

#include "agent/files/cgroupfs.h"
#include "agent/files/folder.h"

struct CgroupTree {
	char *mounts[HIERARCHIES];
	char *top;
	size_t data_bytes;
	GHashTable *by_path;
	GPtrArray *all;
	unsigned scan, left_out;
};

/* A folder of one hierarchy. A scan lists them all before it changes the tree. */
struct folder {
	char *path;
	size_t parent; /* its index in the listing */
	uint64_t inode;
	bool is_leaf;
};

struct listing {
	GArray *folders;
	size_t parent;
	unsigned left_out;
};

static void cgroup_free(void *cgroup)
{
	cgroup_path_unref(((struct cgroup *)cgroup)->path);
	g_free(cgroup);
}

CgroupTree *cgroup_tree_new(const char *const mounts[HIERARCHIES], const char *top,
			    size_t data_bytes)
{
	CgroupTree *tree = g_new(CgroupTree, 1);

	*tree = (CgroupTree){
		.top = g_strdup(top),
		.data_bytes = data_bytes,
		.by_path = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, cgroup_free),
		.all = g_ptr_array_new(),
	};
	for (int i = 0; i < HIERARCHIES; i++)
		tree->mounts[i] = g_strdup(mounts[i]);
	return tree;
}

void cgroup_tree_free(CgroupTree *tree)
{
	for (int i = 0; i < HIERARCHIES; i++)
		g_free(tree->mounts[i]);
	g_free(tree->top);
	g_hash_table_unref(tree->by_path);
	g_ptr_array_unref(tree->all);
	g_free(tree);
}

static struct folder *folder_at(const GArray *folders, size_t index)
{
	return &g_array_index(folders, struct folder, index);
}

static void folder_clear(void *folder)
{
	g_free(((struct folder *)folder)->path);
}

static void add_folder(void *context, const char *name, uint64_t inode, bool is_leaf)
{
	struct listing *listing = context;
	const char *parent = folder_at(listing->folders, listing->parent)->path;

	if (listing->folders->len == CGROUP_TREE_MAX) {
		listing->left_out++;
		return;
	}

	struct folder folder = { g_strconcat(parent[1] ? parent : "", "/", name, NULL),
				 listing->parent, inode, is_leaf };

	g_array_append_val(listing->folders, folder);
}

/* Breadth first. A folder that has gone meanwhile is simply empty. */
static struct listing list(const char *mount, const char *top)
{
	struct listing listing = { g_array_new(false, false, sizeof(struct folder)) };
	g_autofree char *top_folder = mount ? g_strconcat(mount, top, NULL) : NULL;
	uint64_t inode = mount ? cgroupfs_inode(top_folder) : 0;

	g_array_set_clear_func(listing.folders, folder_clear);
	if (inode)
		g_array_append_vals(listing.folders, &(struct folder){ g_strdup(top), 0, inode },
				    1);
	for (; listing.parent < listing.folders->len; listing.parent++) {
		const struct folder *folder = folder_at(listing.folders, listing.parent);
		g_autofree char *path =
			folder->is_leaf ? NULL : g_strconcat(mount, folder->path, NULL);

		if (path)
			folder_list(path, FOLDER_OF_CGROUPS, add_folder, &listing);
	}
	return listing;
}

/* NULL if there is no room. */
static struct cgroup *meet(CgroupTree *tree, const char *path, bool knew_all)
{
	struct cgroup *cgroup = g_hash_table_lookup(tree->by_path, path);

	if (cgroup && cgroup->scan == tree->scan)
		return cgroup;
	if (tree->all->len == CGROUP_TREE_MAX)
		return NULL;
	if (!cgroup) {
		cgroup = g_malloc0(sizeof(*cgroup) + tree->data_bytes);
		cgroup->path = cgroup_path_new(path);
		g_hash_table_insert(tree->by_path, cgroup->path->text, cgroup);
	}
	cgroup->is_new = !cgroup->scan && knew_all;
	cgroup->is_replaced = cgroup->has_children = false;
	cgroup->scan = tree->scan;
	memcpy(cgroup->earlier_inodes, cgroup->inodes, sizeof(cgroup->inodes));
	memset(cgroup->inodes, 0, sizeof(cgroup->inodes));
	g_ptr_array_add(tree->all, cgroup);
	return cgroup;
}

static void merge(CgroupTree *tree, enum hierarchy hierarchy, const GArray *folders, bool knew_all)
{
	g_autofree struct cgroup **met = g_new(struct cgroup *, folders->len + 1);

	for (size_t i = 0; i < folders->len; i++) {
		const struct folder *folder = folder_at(folders, i);
		struct cgroup *cgroup = met[i] = meet(tree, folder->path, knew_all);

		tree->left_out += !cgroup;
		if (!cgroup)
			continue;
		if (cgroup->earlier_inodes[hierarchy] &&
		    cgroup->earlier_inodes[hierarchy] != folder->inode) {
			cgroup->is_new = cgroup->is_replaced = true;
			memset(cgroup->data, 0, tree->data_bytes);
		}
		cgroup->inodes[hierarchy] = folder->inode;
		cgroup->parent = i ? met[folder->parent] : NULL;
		if (cgroup->parent)
			cgroup->parent->has_children = true;
	}
}

static gboolean is_gone(void *path, void *cgroup, void *tree)
{
	return ((struct cgroup *)cgroup)->scan != ((CgroupTree *)tree)->scan;
}

/* cpu and cpuacct are usually mounted together. */
static int first_with_mount(const CgroupTree *tree, int hierarchy)
{
	int first = 0;

	while (g_strcmp0(tree->mounts[first], tree->mounts[hierarchy]) != 0)
		first++;
	return first;
}

bool cgroup_tree_scan(CgroupTree *tree)
{
	struct listing listings[HIERARCHIES];
	uint64_t abandoned = reader_abandoned();
	bool knew_all = tree->scan && !tree->left_out;

	for (int i = 0; i < HIERARCHIES; i++)
		listings[i] =
			list(first_with_mount(tree, i) == i ? tree->mounts[i] : NULL, tree->top);

	bool answered = reader_abandoned() == abandoned;

	if (answered) {
		tree->scan++;
		tree->left_out = 0;
		g_ptr_array_set_size(tree->all, 0);
		for (int i = 0; i < HIERARCHIES; i++) {
			tree->left_out = MAX(tree->left_out, listings[i].left_out);
			merge(tree, i, listings[first_with_mount(tree, i)].folders, knew_all);
		}
		g_hash_table_foreach_remove(tree->by_path, is_gone, tree);
	}
	for (int i = 0; i < HIERARCHIES; i++)
		g_array_unref(listings[i].folders);
	return answered;
}

const GPtrArray *cgroup_tree_all(const CgroupTree *tree)
{
	return tree->all;
}

struct cgroup *cgroup_tree_nearest(const CgroupTree *tree, const char *path)
{
	g_autofree char *above = g_strdup(path);
	struct cgroup *found;

	while (!(found = g_hash_table_lookup(tree->by_path, above)) && *above == '/' && above[1])
		*MAX(strrchr(above, '/'), above + 1) = '\0';
	return found;
}

unsigned cgroup_tree_left_out(const CgroupTree *tree)
{
	return tree->left_out;
}

const char *cgroup_tree_mount(const CgroupTree *tree, enum hierarchy hierarchy)
{
	return tree->mounts[hierarchy];
}
