#include "agent/process/early_records.h"

/* Past this, a record is looked into only when its turn comes. */
#define MAX_EARLY_RECORDS 8192

struct EarlyRecords {
	Binaries *binaries;
	GMutex lock;
	GHashTable *by_pid; /* of GQueue */
	unsigned count;
	uint32_t last_jit_pid; /* a JIT maps in bursts; the adding thread's alone */
	/*
	 * Also that thread's: the last process described, which is good for its records until then.
	 */
	struct access mapper;
	uint64_t mapper_ns;
};

void early_record_free(struct early_record *prepared)
{
	if (!prepared)
		return;
	binary_unref(prepared->binary);
	g_free(prepared->access);
	g_free(prepared);
}

EarlyRecords *early_records_new(Binaries *binaries)
{
	EarlyRecords *early = g_new0(EarlyRecords, 1);

	early->binaries = binaries;
	g_mutex_init(&early->lock);
	early->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free);
	return early;
}

void early_records_free(EarlyRecords *early)
{
	early_records_trim(early, UINT64_MAX);
	g_hash_table_unref(early->by_pid);
	g_mutex_clear(&early->lock);
	g_free(early);
}

static bool is_wanted(const struct record *record)
{
	if (record->type == PERF_RECORD_MMAP2)
		return !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
	if (record->type == PERF_RECORD_COMM)
		return record->misc & PERF_RECORD_MISC_COMM_EXEC;
	return record->type == PERF_RECORD_FORK && record->pid == record->tid;
}

static struct early_record *prepare(EarlyRecords *early, const struct record *record)
{
	struct early_record *prepared = g_new(struct early_record, 1);

	*prepared = (struct early_record){ .type = record->type, .time_ns = record->time_ns };
	if (record->type != PERF_RECORD_MMAP2 && record->pid == early->last_jit_pid)
		early->last_jit_pid = 0;
	if (record->type != PERF_RECORD_MMAP2)
		return prepared;
	prepared->start = record->mmap.start;
	prepared->end = record->mmap.start + record->mmap.length;
	if (early->mapper.pid != (pid_t)record->pid || record->time_ns > early->mapper_ns) {
		early->mapper.pid = 0;
		early->mapper_ns = tally_monotonic_ns();
	}
	prepared->binary = binaries_find(early->binaries, record, &early->mapper, NEED_LIKELY);
	if (!prepared->binary && record->pid != early->last_jit_pid) {
		struct access access = access_of_process((pid_t)record->pid);

		prepared->access = g_memdup2(&access, sizeof(access));
		early->last_jit_pid = record->pid;
	}
	return prepared;
}

/* A process that maps files faster than they can be opened must not hold up the others' records. */
static bool is_one_of_many(EarlyRecords *early, const struct record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&early->lock);
	const GQueue *queue = g_hash_table_lookup(early->by_pid, GUINT_TO_POINTER(record->pid));

	return record->type == PERF_RECORD_MMAP2 && queue && queue->length >= MAX_PROMPT_MAPPINGS;
}

Binary *early_records_add(EarlyRecords *early, const struct record *record)
{
	if (!record->pid || !is_wanted(record) || is_one_of_many(early, record))
		return NULL;
	struct early_record *prepared = prepare(early, record);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&early->lock);
	GQueue *queue = g_hash_table_lookup(early->by_pid, GUINT_TO_POINTER(record->pid));

	if (early->count == MAX_EARLY_RECORDS) {
		early_record_free(prepared);
		return NULL;
	}
	if (!queue)
		g_hash_table_insert(early->by_pid, GUINT_TO_POINTER(record->pid),
				    queue = g_queue_new());
	g_queue_push_tail(queue, prepared);
	early->count++;
	return binary_ref(prepared->binary);
}

struct early_record *early_records_take(EarlyRecords *early, const struct record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&early->lock);
	GQueue *queue = g_hash_table_lookup(early->by_pid, GUINT_TO_POINTER(record->pid));

	for (GList *link = queue ? queue->head : NULL; link; link = link->next) {
		struct early_record *prepared = link->data;

		if (prepared->type != record->type || prepared->time_ns != record->time_ns ||
		    (record->type == PERF_RECORD_MMAP2 && prepared->start != record->mmap.start))
			continue;
		g_queue_delete_link(queue, link);
		early->count--;
		if (!queue->length)
			g_hash_table_remove(early->by_pid, GUINT_TO_POINTER(record->pid));
		return prepared;
	}
	return NULL;
}

GArray *early_records_changes(EarlyRecords *early, uint32_t pid, uint64_t time_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&early->lock);
	GQueue *queue = g_hash_table_lookup(early->by_pid, GUINT_TO_POINTER(pid));
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(uint64_t));

	for (GList *link = queue ? queue->head : NULL; link; link = link->next) {
		const struct early_record *prepared = link->data;

		if (prepared->time_ns <= time_ns)
			continue;
		if (prepared->type != PERF_RECORD_MMAP2)
			return NULL;
		g_array_append_val(ranges, prepared->start);
		g_array_append_val(ranges, prepared->end);
	}
	return g_steal_pointer(&ranges);
}

void early_records_trim(EarlyRecords *early, uint64_t before_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&early->lock);
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, early->by_pid);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		GQueue *queue = value;

		while (queue->head &&
		       ((struct early_record *)queue->head->data)->time_ns < before_ns) {
			early_record_free(g_queue_pop_head(queue));
			early->count--;
		}
		if (!queue->length)
			g_hash_table_iter_remove(&iterator);
	}
}
