#include "agent/process/lookahead.h"

#include "agent/process/cgroup.h"

/* Past this, a record is looked into only when its turn comes. */
#define MAX_PREPARED 8192

struct Lookahead {
	Binaries *binaries;
	GMutex lock;
	GHashTable *by_pid; /* of GQueue */
	unsigned count;
	uint32_t last_jit_pid; /* a JIT maps in bursts; the adding thread's alone */
};

void prepared_free(struct prepared *prepared)
{
	if (!prepared)
		return;
	binary_unref(prepared->binary);
	g_free(prepared->cgroup_path);
	g_free(prepared->access);
	g_free(prepared);
}

Lookahead *lookahead_new(Binaries *binaries)
{
	Lookahead *lookahead = g_new0(Lookahead, 1);

	lookahead->binaries = binaries;
	g_mutex_init(&lookahead->lock);
	lookahead->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free);
	return lookahead;
}

void lookahead_free(Lookahead *lookahead)
{
	lookahead_trim(lookahead, UINT64_MAX);
	g_hash_table_unref(lookahead->by_pid);
	g_mutex_clear(&lookahead->lock);
	g_free(lookahead);
}

static bool is_wanted(const struct record *record)
{
	if (record->type == PERF_RECORD_MMAP2)
		return !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
	if (record->type == PERF_RECORD_COMM)
		return record->misc & PERF_RECORD_MISC_COMM_EXEC;
	return record->type == PERF_RECORD_FORK && record->pid == record->tid;
}

static struct prepared *prepare(Lookahead *lookahead, const struct record *record)
{
	struct prepared *prepared = g_new(struct prepared, 1);

	*prepared = (struct prepared){ .type = record->type, .time_ns = record->time_ns };
	if (record->type != PERF_RECORD_MMAP2 && record->pid == lookahead->last_jit_pid)
		lookahead->last_jit_pid = 0;
	if (record->type == PERF_RECORD_COMM)
		prepared->cgroup_path = cgroup_read_path(record->pid);
	if (record->type != PERF_RECORD_MMAP2)
		return prepared;
	prepared->start = record->mmap.start;
	prepared->end = record->mmap.start + record->mmap.length;
	prepared->binary = binaries_find(lookahead->binaries, record, true);
	if (!prepared->binary && record->pid != lookahead->last_jit_pid) {
		struct access access = access_of_process((pid_t)record->pid);

		prepared->access = g_memdup2(&access, sizeof(access));
		lookahead->last_jit_pid = record->pid;
	}
	return prepared;
}

void lookahead_add(Lookahead *lookahead, const struct record *record)
{
	if (!record->pid || !is_wanted(record))
		return;
	struct prepared *prepared = prepare(lookahead, record);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);
	GQueue *queue = g_hash_table_lookup(lookahead->by_pid, GUINT_TO_POINTER(record->pid));

	if (lookahead->count == MAX_PREPARED) {
		prepared_free(prepared);
		return;
	}
	if (!queue)
		g_hash_table_insert(lookahead->by_pid, GUINT_TO_POINTER(record->pid),
				    queue = g_queue_new());
	g_queue_push_tail(queue, prepared);
	lookahead->count++;
}

struct prepared *lookahead_take(Lookahead *lookahead, const struct record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);
	GQueue *queue = g_hash_table_lookup(lookahead->by_pid, GUINT_TO_POINTER(record->pid));

	for (GList *link = queue ? queue->head : NULL; link; link = link->next) {
		struct prepared *prepared = link->data;

		if (prepared->type != record->type || prepared->time_ns != record->time_ns ||
		    (record->type == PERF_RECORD_MMAP2 && prepared->start != record->mmap.start))
			continue;
		g_queue_delete_link(queue, link);
		lookahead->count--;
		if (!queue->length)
			g_hash_table_remove(lookahead->by_pid, GUINT_TO_POINTER(record->pid));
		return prepared;
	}
	return NULL;
}

GArray *lookahead_changes(Lookahead *lookahead, uint32_t pid, uint64_t time_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);
	GQueue *queue = g_hash_table_lookup(lookahead->by_pid, GUINT_TO_POINTER(pid));
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(uint64_t));

	for (GList *link = queue ? queue->head : NULL; link; link = link->next) {
		const struct prepared *prepared = link->data;

		if (prepared->time_ns <= time_ns)
			continue;
		if (prepared->type != PERF_RECORD_MMAP2)
			return NULL;
		g_array_append_val(ranges, prepared->start);
		g_array_append_val(ranges, prepared->end);
	}
	return g_steal_pointer(&ranges);
}

void lookahead_trim(Lookahead *lookahead, uint64_t before_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, lookahead->by_pid);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		GQueue *queue = value;

		while (queue->head && ((struct prepared *)queue->head->data)->time_ns < before_ns) {
			prepared_free(g_queue_pop_head(queue));
			lookahead->count--;
		}
		if (!queue->length)
			g_hash_table_iter_remove(&iterator);
	}
}
