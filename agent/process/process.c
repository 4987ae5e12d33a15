#include "agent/process/process.h"

#include "agent/files/proc.h"

/* Past these the least recently seen process is forgotten, and read again if it is sampled. */
#define MAX_PROCESSES 4096
#define MAX_MAPPINGS 40960
/* Records from a file cannot be read again, and reading one is no guest on a busy host. */
#define RECORDED_LIMIT_FACTOR 64
#define MAX_CGROUPS 1024

/* A task is still sampled after its exit record, while its memory is torn down. */
#define AFTER_EXIT_NS NS_PER_S
/* A capture of a cgroup or of some CPUs does not see every exit. */
#define MAX_UNSEEN_NS (300 * NS_PER_S)
#define REREAD_MAPS_NS NS_PER_S
#define REREAD_CGROUP_NS (10 * NS_PER_S)
#define ROOT_CGROUP_ID 1

struct Processes {
	Binaries *binaries;
	Lookahead *lookahead;
	GHashTable *by_pid;
	GQueue running, exited; /* the least recently seen first */
	struct jit_budget jit_budget;
	GHashTable *cgroups; /* by ID */
	size_t n_mappings;
	unsigned generation;
	uint64_t now_ns;
};

Processes *processes_new(Binaries *binaries, Lookahead *lookahead)
{
	Processes *processes = g_new(Processes, 1);

	*processes = (Processes){
		.binaries = binaries,
		.lookahead = lookahead,
		.by_pid = g_hash_table_new(NULL, NULL),
		.cgroups = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)cgroup_unref),
		.generation = 1,
	};
	return processes;
}

static GQueue *queue_of(Processes *processes, const struct process *process)
{
	return process->exited ? &processes->exited : &processes->running;
}

static void forget_code(Processes *processes, struct process *process)
{
	maps_unref(g_steal_pointer(&process->maps), &processes->n_mappings);
	g_clear_pointer(&process->jit, jit_free);
}

static void forget(Processes *processes, struct process *process)
{
	g_hash_table_remove(processes->by_pid, GUINT_TO_POINTER(process->pid));
	g_queue_unlink(queue_of(processes, process), &process->link);
	forget_code(processes, process);
	cgroup_unref(process->cgroup);
	g_free(process);
}

static void forget_unseen(Processes *processes, GQueue *queue, uint64_t before_ns)
{
	while (queue->head && ((struct process *)queue->head->data)->seen_ns < before_ns)
		forget(processes, queue->head->data);
}

void processes_free(Processes *processes)
{
	while (processes->running.head || processes->exited.head)
		forget(processes, (processes->running.head ?: processes->exited.head)->data);
	g_hash_table_unref(processes->by_pid);
	g_hash_table_unref(processes->cgroups);
	g_free(processes);
}

static uint64_t ago(const Processes *processes, uint64_t ns)
{
	return processes->now_ns - MIN(processes->now_ns, ns);
}

/* Called only as a record begins, so that no process in use is freed. */
static void make_room(Processes *processes, uint64_t time_ns)
{
	size_t factor = processes->lookahead ? 1 : RECORDED_LIMIT_FACTOR;

	processes->now_ns = time_ns;
	/* From a file, a process whose first thread has left could not be read again. */
	if (processes->lookahead)
		forget_unseen(processes, &processes->exited, ago(processes, AFTER_EXIT_NS));
	while (g_hash_table_size(processes->by_pid) > factor * MAX_PROCESSES ||
	       processes->n_mappings > factor * MAX_MAPPINGS)
		forget(processes, (processes->exited.head ?: processes->running.head)->data);
}

void processes_trim(Processes *processes)
{
	if (!processes->lookahead)
		return;
	uint64_t now_ns = g_get_monotonic_time() * NS_PER_US;

	/* On a quiet host no record comes to say that time has passed. */
	forget_unseen(processes, &processes->exited, now_ns - MIN(now_ns, 10 * AFTER_EXIT_NS));
	forget_unseen(processes, &processes->running, ago(processes, MAX_UNSEEN_NS));
	lookahead_trim(processes->lookahead, ago(processes, NS_PER_S));
}

void processes_distrust(Processes *processes)
{
	processes->generation += processes->lookahead != NULL;
}

static void see(Processes *processes, struct process *process, bool exited)
{
	g_queue_unlink(queue_of(processes, process), &process->link);
	process->exited = exited;
	process->seen_ns = processes->now_ns;
	g_queue_push_tail_link(queue_of(processes, process), &process->link);
}

static struct process *find(Processes *processes, uint32_t pid)
{
	return g_hash_table_lookup(processes->by_pid, GUINT_TO_POINTER(pid));
}

static struct process *find_or_add(Processes *processes, uint32_t pid)
{
	struct process *process = find(processes, pid);

	if (!process) {
		process = g_new0(struct process, 1);
		process->pid = pid;
		process->link.data = process;
		g_hash_table_insert(processes->by_pid, GUINT_TO_POINTER(pid), process);
		g_queue_push_tail_link(&processes->running, &process->link);
	}
	see(processes, process, process->exited);
	return process;
}

static void set_cgroup(struct process *process, const char *path)
{
	if (!path || (process->cgroup && strcmp(process->cgroup->path, path) == 0))
		return;
	cgroup_unref(process->cgroup);
	process->cgroup = cgroup_new(path);
}

/* /proc shows the present, and records are of the past: what has changed since is left unknown. */
static bool read_process(Processes *processes, struct process *process, uint32_t tid)
{
	uint32_t pid = process->pid;
	char comm[64];

	process->read_ns = processes->now_ns;
	if (!processes->lookahead || !pid)
		return false;
	Maps *maps;
	enum read_result result =
		maps_read(processes->binaries, pid, &maps, &processes->n_mappings);

	/* A process whose first thread has left shows its memory only through the others. */
	if (result == READ_FAILED && tid != pid)
		result = maps_read(processes->binaries, tid, &maps, &processes->n_mappings);
	process->maps_timed_out = result == READ_ABANDONED;
	bool named = proc_read((pid_t)pid, "comm", comm, sizeof(comm)) > 0;
	g_autoptr(GArray) changes = lookahead_changes(processes->lookahead, pid, processes->now_ns);

	/* A name from a record is that of the sample's time, unless records were lost since. */
	bool distrusted = process->generation && process->generation != processes->generation;

	if (changes && named && (!process->comm[0] || distrusted))
		g_strlcpy(process->comm, comm, MIN(sizeof(process->comm), strlen(comm)));
	if (!changes || !maps) {
		maps_unref(maps, &processes->n_mappings);
		return false;
	}
	for (const uint64_t *range = (void *)changes->data; changes->len;
	     changes->len -= 2, range += 2)
		maps_add(&maps, (struct mapping){ range[0], range[1] }, &processes->n_mappings);
	maps_unref(process->maps, &processes->n_mappings);
	process->maps = maps;
	return true;
}

static void restore_trust(Processes *processes, struct process *process, uint32_t tid)
{
	if (process->generation == processes->generation)
		return;
	/* A lost record may have been an exec, after which the old maps would give wrong names. */
	if (!read_process(processes, process, tid) && process->generation)
		forget_code(processes, process);
	process->generation = processes->generation;
}

static void apply_fork(Processes *processes, const struct record *record)
{
	if (record->pid == record->task.parent_pid || record->pid != record->tid)
		return;
	struct process *parent = find_or_add(processes, record->task.parent_pid);
	struct process *child = find(processes, record->pid);

	if (child)
		forget(processes, child);
	restore_trust(processes, parent, record->task.parent_tid);
	if (!parent->cgroup && processes->lookahead) {
		g_autofree char *path = cgroup_read_path(parent->pid);

		set_cgroup(parent, path);
	}
	child = find_or_add(processes, record->pid);
	memcpy(child->comm, parent->comm, sizeof(child->comm));
	child->cgroup = cgroup_ref(parent->cgroup);
	/* perf writes this record for a process that was running, and then its real mappings. */
	if (!(record->misc & PERF_RECORD_MISC_FORK_EXEC))
		child->maps = maps_ref(parent->maps);
	child->generation = child->maps ? processes->generation : 0;
}

static void apply_comm(Processes *processes, const struct record *record,
		       const struct prepared *prepared)
{
	if (record->pid != record->tid)
		return;
	struct process *process = find_or_add(processes, record->pid);

	g_strlcpy(process->comm, record->comm, sizeof(process->comm));
	if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
		return;
	forget_code(processes, process);
	process->generation = processes->generation;
	process->read_ns = record->time_ns;
	see(processes, process, false);
	if (prepared)
		set_cgroup(process, prepared->cgroup_path);
}

static void apply_mmap(Processes *processes, const struct record *record, struct prepared *prepared)
{
	const struct record_mmap *map = &record->mmap;

	if (record->misc & PERF_RECORD_MISC_MMAP_DATA)
		return;
	struct process *process = find_or_add(processes, record->pid);
	Binary *binary = prepared
				 ? g_steal_pointer(&prepared->binary)
				 : binaries_find(processes->binaries, record, processes->lookahead);

	maps_add(&process->maps,
		 (struct mapping){ map->start, map->start + map->length, map->file_offset, binary },
		 &processes->n_mappings);
	if (prepared && prepared->access && !process->jit)
		process->jit = jit_new(&processes->jit_budget, prepared->access);
}

static void remember_cgroup(Processes *processes, uint64_t id, Cgroup *cgroup)
{
	if (g_hash_table_size(processes->cgroups) == MAX_CGROUPS)
		g_hash_table_remove_all(processes->cgroups);
	g_hash_table_insert(processes->cgroups, GSIZE_TO_POINTER(id), cgroup);
}

void processes_apply(Processes *processes, const struct record *record)
{
	struct prepared *prepared =
		processes->lookahead ? lookahead_take(processes->lookahead, record) : NULL;

	make_room(processes, record->time_ns);
	/* Every task outside the agent's pid namespace is 0. */
	if (record->type == PERF_RECORD_CGROUP)
		remember_cgroup(processes, record->cgroup.id, cgroup_new(record->cgroup.path));
	else if (record->pid && record->type == PERF_RECORD_MMAP2)
		apply_mmap(processes, record, prepared);
	else if (record->pid && record->type == PERF_RECORD_COMM)
		apply_comm(processes, record, prepared);
	else if (record->pid && record->type == PERF_RECORD_FORK)
		apply_fork(processes, record);
	else if (record->type == PERF_RECORD_EXIT && record->pid == record->tid &&
		 find(processes, record->pid))
		see(processes, find(processes, record->pid), true);
	prepared_free(prepared);
}

/* A sample's ID is exact, but is that of the root on a host that manages only v1 hierarchies. */
static void update_cgroup(Processes *processes, struct process *process, uint64_t id)
{
	bool moved = id != process->cgroup_id;

	if (!moved && process->cgroup_read_ns &&
	    process->cgroup_read_ns >= ago(processes, REREAD_CGROUP_NS))
		return;
	Cgroup *known = id > ROOT_CGROUP_ID
				? g_hash_table_lookup(processes->cgroups, GSIZE_TO_POINTER(id))
				: NULL;

	process->cgroup_id = id;
	process->cgroup_read_ns = processes->now_ns;
	if (known) {
		cgroup_unref(process->cgroup);
		process->cgroup = cgroup_ref(known);
	} else if (processes->lookahead && process->pid) {
		g_autofree char *path = cgroup_read_path(process->pid);

		set_cgroup(process, path);
		if (id > ROOT_CGROUP_ID && process->cgroup &&
		    cgroup_has_id(process->cgroup->path, id))
			remember_cgroup(processes, id, cgroup_ref(process->cgroup));
	}
}

struct process *processes_sampled(Processes *processes, const struct record *sample)
{
	make_room(processes, sample->time_ns);

	/* A task that has been reaped, but is still leaving the CPU, has the pid -1. */
	struct process *process = find_or_add(processes, sample->pid);

	restore_trust(processes, process, sample->tid);
	update_cgroup(processes, process, sample->sample.cgroup_id);
	return process;
}

void processes_expect_code(Processes *processes, struct process *process,
			   const struct record *sample, uint64_t pc)
{
	if (process->read_ns < ago(processes, REREAD_MAPS_NS) &&
	    (process->maps_timed_out || !maps_find(process->maps, pc)))
		read_process(processes, process, sample->tid);
}

JitMap *processes_jit_map(Processes *processes, struct process *process)
{
	if (!processes->lookahead)
		return NULL;
	if (!process->jit) {
		struct access access = access_of_process((pid_t)process->pid);

		process->jit = jit_new(&processes->jit_budget, &access);
	}
	return jit_current_map(process->jit, process->exited);
}
