#include "agent/kubernetes/pods.h"

#include "agent/files/folder.h"

/* Of pods, and again of containers. A kubelet runs 110 pods unless it is told otherwise. */
#define MAX_ENTRIES 4096
/* What the API does not list is forgotten once it has not been seen or sampled for this long. */
#define KEEP_NS (120 * NS_PER_S)
/*
 * The kubelet links a container's log just after it starts, and never that of a pod's sandbox. So
 * an unknown ID is looked for again after as long as it has been missing, within these bounds.
 */
#define FIRST_RETRY_NS (20 * NS_PER_MS)
#define LAST_RETRY_NS (60 * NS_PER_S)
/* A container with no link after this long is not the kubelet's, as with Docker inside a pod. */
#define LINK_NS (10 * NS_PER_S)
/* The program of a sandbox. A wall-clock capture samples it in every pod, though it never runs. */
#define SANDBOX_COMM "pause"

struct entry {
	Pod *pod;   /* in the table of pods; NULL until it is known */
	char *name; /* in the table of containers; likewise */
	bool is_listed;
	int64_t made_ns, used_ns, retry_ns;
};

struct table {
	const char *folder;
	GHashTable *entries;
	int64_t whole_ns; /* when it was last listed whole; or 0 */
	int64_t listed_ns, swept_ns;
};

static struct {
	GMutex lock; /* never held while a folder is read */
	struct table pods, containers;
	bool has_workloads;
	unsigned version;
	uint64_t refused;
} node = { .pods.folder = POD_LOGS, .containers.folder = CONTAINER_LOGS };

#define LOCK_NODE() G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&node.lock)

static void entry_free(void *pointer)
{
	struct entry *entry = pointer;

	pod_free(entry->pod);
	g_free(entry->name);
	g_free(entry);
}

static gboolean is_stale(void *id, void *pointer, void *now_ns)
{
	const struct entry *entry = pointer;

	return !entry->is_listed && entry->used_ns + KEEP_NS < *(int64_t *)now_ns;
}

static struct entry *find(const struct table *table, const char *id)
{
	return table->entries && id ? g_hash_table_lookup(table->entries, id) : NULL;
}

/* NULL if the table is full. */
static struct entry *find_or_add(struct table *table, const char *id)
{
	int64_t now_ns = tally_monotonic_ns();
	struct entry *entry = find(table, id);

	if (entry) {
		entry->used_ns = now_ns;
		return entry;
	}
	if (!table->entries)
		table->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
	if (now_ns - table->swept_ns > NS_PER_S) {
		g_hash_table_foreach_remove(table->entries, is_stale, &now_ns);
		table->swept_ns = now_ns;
	}
	if (g_hash_table_size(table->entries) >= MAX_ENTRIES) {
		node.refused++;
		return NULL;
	}
	entry = g_new(struct entry, 1);
	*entry = (struct entry){ .made_ns = now_ns, .used_ns = now_ns };
	g_hash_table_insert(table->entries, g_strdup(id), entry);
	return entry;
}

/* A node may have the logs of thousands of old jobs, which must not crowd out what is sampled. */
static struct entry *entry_for_log(struct table *table, const char *id)
{
	return id && g_hash_table_size(table->entries) < MAX_ENTRIES / 2 ? find_or_add(table, id)
									 : find(table, id);
}

static void add_pod_folder(void *context, const char *name, uint64_t inode, bool is_leaf)
{
	g_autoptr(Pod) pod = pod_from_log_folder(name);
	LOCK_NODE();
	struct entry *entry = entry_for_log(&node.pods, pod ? pod->uid : NULL);

	if (entry && !entry->pod) {
		entry->pod = g_steal_pointer(&pod);
		node.version++;
	}
}

static void add_container_link(void *context, const char *name, uint64_t inode, bool is_leaf)
{
	g_autofree char *id = NULL, *container = pod_container_from_log_link(name, &id);
	LOCK_NODE();
	struct entry *entry = entry_for_log(&node.containers, id);

	if (entry && !entry->name) {
		entry->name = g_steal_pointer(&container);
		node.version++;
	}
}

static bool is_named(const struct entry *entry)
{
	return entry && (entry->pod || entry->name);
}

static bool is_listing_due(struct table *table, const char *id)
{
	struct entry *entry = id ? find_or_add(table, id) : NULL;

	if (!entry || is_named(entry) || entry->used_ns < entry->retry_ns)
		return false;
	entry->retry_ns = entry->used_ns +
			  CLAMP(entry->used_ns - entry->made_ns, FIRST_RETRY_NS, LAST_RETRY_NS);
	if (entry->used_ns - table->listed_ns < FIRST_RETRY_NS)
		return false;
	table->listed_ns = entry->used_ns;
	return true;
}

/* Call it with the lock held. It gives the lock up while it reads the folder. */
static void search_logs(struct table *table, const char *id, folder_visitor add)
{
	if (!is_listing_due(table, id))
		return;
	g_mutex_unlock(&node.lock);

	bool is_whole = folder_list(table->folder, FOLDER_OF_NAMES, add, NULL);

	g_mutex_lock(&node.lock);
	if (is_whole)
		table->whole_ns = tally_monotonic_ns();
}

static bool lacks_name(const struct table *table, const char *id)
{
	return id && table->whole_ns && !is_named(find(table, id));
}

static bool awaits_link(const char *id, const char *comm)
{
	const struct entry *entry = find(&node.containers, id);

	return lacks_name(&node.containers, id) && g_strcmp0(comm, SANDBOX_COMM) != 0 &&
	       (!entry || node.containers.whole_ns < entry->made_ns + LINK_NS);
}

static const char *field_of(const CgroupPath *cgroup, enum pod_field field)
{
	const struct entry *entry = find(&node.pods, cgroup->pod);

	return entry && entry->pod ? entry->pod->fields[field] : NULL;
}

struct pod_lookup pods_look_up(const CgroupPath *cgroup, const char *comm)
{
	if (!cgroup || !cgroup->pod)
		return (struct pod_lookup){ .is_whole = true };

	LOCK_NODE();

	search_logs(&node.pods, cgroup->pod, add_pod_folder);
	search_logs(&node.containers, cgroup->container, add_container_link);

	bool lacks_workload = node.has_workloads && !field_of(cgroup, POD_WORKLOAD);

	return (struct pod_lookup){ node.version, !lacks_workload &&
							  !lacks_name(&node.pods, cgroup->pod) &&
							  !awaits_link(cgroup->container, comm) };
}

static const char *copy(const char *value, char *buffer)
{
	if (value)
		g_strlcpy(buffer, value, POD_VALUE_SIZE);
	return value ? buffer : NULL;
}

const char *pods_value(const CgroupPath *cgroup, enum pod_field field, char *buffer)
{
	LOCK_NODE();

	return copy(field_of(cgroup, field), buffer);
}

const char *pods_container_name(const CgroupPath *cgroup, char *buffer)
{
	LOCK_NODE();
	const struct entry *entry = find(&node.containers, cgroup->container);

	return copy(entry ? entry->name : NULL, buffer);
}

bool pods_have_workloads(void)
{
	LOCK_NODE();

	return node.has_workloads;
}

void pods_expect_workloads(void)
{
	LOCK_NODE();

	node.has_workloads = true;
}

/* An owner can be forged too, so a mirror never displaces a pod that has that UID from the API. */
static bool is_impostor(const Pod *pod, const Pod *known)
{
	return pod->is_mirror && known && known->fields[POD_WORKLOAD] && !known->is_mirror;
}

void pods_put(Pod *pod, bool has_ended)
{
	LOCK_NODE();
	struct entry *entry = find_or_add(&node.pods, pod->uid);

	if (!entry || is_impostor(pod, entry->pod)) {
		node.refused += entry != NULL;
		pod_free(pod);
		return;
	}
	pod_free(entry->pod);
	entry->pod = pod;
	entry->is_listed = !has_ended;
	node.version++;
}

static void unlist(void *id, void *pointer, void *context)
{
	struct entry *entry = pointer;

	if (entry->is_listed)
		entry->used_ns = tally_monotonic_ns();
	entry->is_listed = false;
}

void pods_begin_listing(void)
{
	LOCK_NODE();

	if (node.pods.entries)
		g_hash_table_foreach(node.pods.entries, unlist, NULL);
}

static void count_listed(void *id, void *entry, void *count)
{
	*(unsigned *)count += ((struct entry *)entry)->is_listed;
}

struct pod_totals pods_totals(void)
{
	LOCK_NODE();
	struct pod_totals totals = { .refused = node.refused };

	if (node.pods.entries)
		g_hash_table_foreach(node.pods.entries, count_listed, &totals.listed);
	return totals;
}
