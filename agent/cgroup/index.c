#include "agent/cgroup/index.h"

#include <limits.h>

#include "agent/files/cgroupfs.h"
#include "agent/files/folder.h"
#include "agent/files/wait_limit.h"
#include "tally/base/units.h"

/* Scans for unknown IDs may take one part in this many of the time. */
#define SCAN_RATION 100
/* Past this a scan is cut short, and a search finds nothing until a later try. */
#define WAIT_BURST_NS (2 * NS_PER_S)
/* Removed cgroups are looked for once the index has doubled, and has grown by this much more. */
#define TRIM_SLACK 256

struct entry {
	CgroupPath *path;
	bool missing; /* from the latest scan for removed cgroups */
	bool used;    /* since the latest trim */
};

struct CgroupIndex {
	char *mount;
	bool complete;
	GHashTable *entries; /* by ID */
	unsigned n_present;  /* in the latest scan */
	int64_t next_search_ns;
	struct wait_limit waits;
};

struct scan {
	CgroupIndex *index;
	uint64_t wanted_id;
	const char *parent;
	GPtrArray *unlisted; /* paths of cgroups that have children */
};

static void free_entry(void *pointer)
{
	struct entry *entry = pointer;

	cgroup_path_unref(entry->path);
	g_free(entry);
}

static gboolean is_unused(void *id, void *entry, void *context)
{
	return !((struct entry *)entry)->used;
}

static bool is_full(const CgroupIndex *index)
{
	return g_hash_table_size(index->entries) >= CGROUP_INDEX_MAX;
}

/* Takes the reference. Idle cgroups give way first, and any of them can be found again. */
static void insert(CgroupIndex *index, uint64_t id, CgroupPath *path)
{
	struct entry *entry = g_new0(struct entry, 1);

	if (is_full(index) &&
	    g_hash_table_foreach_remove(index->entries, is_unused, NULL) < CGROUP_INDEX_MAX / 8)
		g_hash_table_remove_all(index->entries);
	entry->path = path;
	g_hash_table_insert(index->entries, GSIZE_TO_POINTER(id), entry);
}

/* The inode number of a cgroup's folder is its ID. */
static void scan_child(void *context, const char *name, uint64_t id, bool is_leaf)
{
	struct scan *scan = context;
	CgroupIndex *index = scan->index;
	struct entry *entry = g_hash_table_lookup(index->entries, GSIZE_TO_POINTER(id));
	g_autofree char *path = g_strconcat(scan->parent, "/", name, NULL);

	if (entry)
		entry->missing = false;
	else if (id == scan->wanted_id || !is_full(index))
		insert(index, id, cgroup_path_new(path));
	index->n_present++;
	if (!is_leaf && strlen(path) < PATH_MAX)
		g_ptr_array_add(scan->unlisted, g_steal_pointer(&path));
}

static void scan_all(CgroupIndex *index, uint64_t wanted_id)
{
	g_autoptr(GPtrArray) unlisted = g_ptr_array_new_with_free_func(g_free);
	struct scan scan = { index, wanted_id, .unlisted = unlisted };

	index->n_present = 0;
	if (index->complete)
		g_ptr_array_add(unlisted, g_strdup(""));
	while (unlisted->len && !wait_limit_is_reached(&index->waits)) {
		g_autofree char *parent = g_ptr_array_steal_index(unlisted, unlisted->len - 1);
		g_autofree char *folder = g_strconcat(index->mount, parent, NULL);
		int64_t start_ns = tally_monotonic_ns();

		scan.parent = parent;
		folder_list(folder, FOLDER_OF_CGROUPS, scan_child, &scan);
		wait_limit_charge(&index->waits, start_ns);
	}
}

CgroupIndex *cgroup_index_new(const char *mount)
{
	CgroupIndex *index = g_new0(CgroupIndex, 1);

	index->mount = g_strdup(mount);
	index->waits.burst_ns = WAIT_BURST_NS;
	index->complete = mount && cgroupfs_inode(mount) == CGROUP_ROOT_ID;
	index->entries = g_hash_table_new_full(NULL, NULL, NULL, free_entry);
	scan_all(index, 0);
	return index;
}

void cgroup_index_free(CgroupIndex *index)
{
	if (!index)
		return;
	g_hash_table_unref(index->entries);
	g_free(index->mount);
	g_free(index);
}

bool cgroup_index_is_complete(const CgroupIndex *index)
{
	return index->complete;
}

void cgroup_index_add(CgroupIndex *index, uint64_t id, const char *path)
{
	insert(index, id, cgroup_path_new(path));
}

CgroupPath *cgroup_index_find(CgroupIndex *index, uint64_t id)
{
	struct entry *entry = g_hash_table_lookup(index->entries, GSIZE_TO_POINTER(id));

	if (!entry)
		return NULL;
	entry->used = true;
	return entry->path;
}

CgroupPath *cgroup_index_search(CgroupIndex *index, uint64_t id, CgroupPath *guess)
{
	g_autofree char *folder =
		guess && index->mount ? g_strconcat(index->mount, guess->text, NULL) : NULL;
	int64_t start_ns = tally_monotonic_ns();

	if (wait_limit_is_reached(&index->waits))
		return cgroup_index_find(index, id);
	bool is_guess = folder && cgroupfs_inode(folder) == id;

	wait_limit_charge(&index->waits, start_ns);
	if (is_guess) {
		insert(index, id, cgroup_path_ref(guess));
	} else if (start_ns >= index->next_search_ns) {
		scan_all(index, id);
		index->next_search_ns = start_ns + (tally_monotonic_ns() - start_ns) * SCAN_RATION;
	}
	return cgroup_index_find(index, id);
}

/* A removed cgroup stays until the next trim, for those of its samples that are still queued. */
void cgroup_index_trim(CgroupIndex *index)
{
	bool grown = g_hash_table_size(index->entries) > 2 * index->n_present + TRIM_SLACK;
	GHashTableIter iterator;
	void *value;

	if (!index->mount)
		return;
	g_hash_table_iter_init(&iterator, index->entries);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		struct entry *entry = value;

		if (entry->missing && !entry->used)
			g_hash_table_iter_remove(&iterator);
		else
			*entry = (struct entry){ entry->path, .missing = entry->missing || grown };
	}
	if (grown)
		scan_all(index, 0);
}
