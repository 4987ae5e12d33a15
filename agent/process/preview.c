#include "agent/process/preview.h"

#include "agent/process/cgroup.h"

/* Past this, a record is looked into only when its turn comes. */
#define MAX_PREVIEWS 8192

struct Previews {
	Binaries *binaries;
	GMutex lock;
	GHashTable *by_pid; /* of GQueue */
	unsigned count;
	uint32_t last_jit_pid; /* a JIT maps in bursts; the adding thread's alone */
};

void preview_free(struct preview *preview)
{
	if (!preview)
		return;
	binary_unref(preview->binary);
	g_free(preview->cgroup_path);
	g_free(preview->access);
	g_free(preview);
}

Previews *previews_new(Binaries *binaries)
{
	Previews *previews = g_new0(Previews, 1);

	previews->binaries = binaries;
	g_mutex_init(&previews->lock);
	previews->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free);
	return previews;
}

void previews_free(Previews *previews)
{
	previews_trim(previews, UINT64_MAX);
	g_hash_table_unref(previews->by_pid);
	g_mutex_clear(&previews->lock);
	g_free(previews);
}

static bool is_wanted(const struct record *record)
{
	if (record->type == PERF_RECORD_MMAP2)
		return !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
	if (record->type == PERF_RECORD_COMM)
		return record->misc & PERF_RECORD_MISC_COMM_EXEC;
	return record->type == PERF_RECORD_FORK && record->pid == record->tid;
}

static struct preview *look_into(Previews *previews, const struct record *record)
{
	struct preview *preview = g_new(struct preview, 1);

	*preview = (struct preview){ .type = record->type, .time_ns = record->time_ns };
	if (record->type != PERF_RECORD_MMAP2 && record->pid == previews->last_jit_pid)
		previews->last_jit_pid = 0;
	if (record->type == PERF_RECORD_COMM)
		preview->cgroup_path = cgroup_read_path(record->pid);
	if (record->type != PERF_RECORD_MMAP2)
		return preview;
	preview->start = record->mmap.start;
	preview->end = record->mmap.start + record->mmap.length;
	preview->binary = binaries_find(previews->binaries, record, true);
	if (!preview->binary && record->pid != previews->last_jit_pid) {
		struct access access = access_of_process((pid_t)record->pid);

		preview->access = g_memdup2(&access, sizeof(access));
		previews->last_jit_pid = record->pid;
	}
	return preview;
}

void previews_add(Previews *previews, const struct record *record)
{
	if (!record->pid || !is_wanted(record))
		return;
	struct preview *preview = look_into(previews, record);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&previews->lock);
	GQueue *queue = g_hash_table_lookup(previews->by_pid, GUINT_TO_POINTER(record->pid));

	if (previews->count == MAX_PREVIEWS) {
		preview_free(preview);
		return;
	}
	if (!queue)
		g_hash_table_insert(previews->by_pid, GUINT_TO_POINTER(record->pid),
				    queue = g_queue_new());
	g_queue_push_tail(queue, preview);
	previews->count++;
}

struct preview *previews_take(Previews *previews, const struct record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&previews->lock);
	GQueue *queue = g_hash_table_lookup(previews->by_pid, GUINT_TO_POINTER(record->pid));

	for (GList *link = queue ? queue->head : NULL; link; link = link->next) {
		struct preview *preview = link->data;

		if (preview->type != record->type || preview->time_ns != record->time_ns ||
		    (record->type == PERF_RECORD_MMAP2 && preview->start != record->mmap.start))
			continue;
		g_queue_delete_link(queue, link);
		previews->count--;
		if (!queue->length)
			g_hash_table_remove(previews->by_pid, GUINT_TO_POINTER(record->pid));
		return preview;
	}
	return NULL;
}

GArray *previews_changes(Previews *previews, uint32_t pid, uint64_t time_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&previews->lock);
	GQueue *queue = g_hash_table_lookup(previews->by_pid, GUINT_TO_POINTER(pid));
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(uint64_t));

	for (GList *link = queue ? queue->head : NULL; link; link = link->next) {
		const struct preview *preview = link->data;

		if (preview->time_ns <= time_ns)
			continue;
		if (preview->type != PERF_RECORD_MMAP2)
			return NULL;
		g_array_append_val(ranges, preview->start);
		g_array_append_val(ranges, preview->end);
	}
	return g_steal_pointer(&ranges);
}

void previews_trim(Previews *previews, uint64_t before_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&previews->lock);
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, previews->by_pid);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		GQueue *queue = value;

		while (queue->head && ((struct preview *)queue->head->data)->time_ns < before_ns) {
			preview_free(g_queue_pop_head(queue));
			previews->count--;
		}
		if (!queue->length)
			g_hash_table_iter_remove(&iterator);
	}
}
