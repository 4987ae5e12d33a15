#include "agent/process/process.h"

#include <unistd.h>

#include "agent/files/memory.h"
#include "agent/files/proc.h"
#include "agent/process/copied_code.h"

/* Past these the least recently seen process is forgotten, and read again if it is sampled. */
#define MAX_PROCESSES 4096
#define MAX_MAPPINGS (MAX_PROCESS_MAPPINGS + 32768)
/* Records from a file cannot be read again, and `report` need not be as light as `run`. */
#define RECORDED_LIMIT_FACTOR 64

/* A task is still sampled after its exit record, while its memory is torn down. */
#define AFTER_EXIT_NS (200 * NS_PER_MS)
/* A capture of a cgroup or of some CPUs does not see every exit. */
#define MAX_UNSEEN_NS (300 * NS_PER_S)
#define REREAD_MAPS_NS NS_PER_S
#define READ_STACK_NS (50 * NS_PER_MS)
#define PAGE_BYTES 4096

struct Processes {
	Binaries *binaries;
	EarlyRecords *early;
	GHashTable *by_pid;
	GQueue running, exited; /* the least recently seen first */
	struct jit_budget jit_budget;
	size_t n_mappings;
	bool dropped_code;
	unsigned generation;
	uint64_t now_ns, stack_read_ns;
};

Processes *processes_new(Binaries *binaries, EarlyRecords *early)
{
	Processes *processes = g_new(Processes, 1);

	*processes = (Processes){
		.binaries = binaries,
		.early = early,
		.by_pid = g_hash_table_new(NULL, NULL),
		.jit_budget.is_patient = !early,
		.generation = 1,
	};
	return processes;
}

static GQueue *queue_of(Processes *processes, const struct process *process)
{
	return process->exited ? &processes->exited : &processes->running;
}

void process_forget_runtime(struct process *process)
{
	if (process->runtime.state)
		process->runtime.free_state(process->runtime.state);
	binary_unref(process->runtime.binary);
	process->runtime = (struct process_runtime){ 0 };
}

static void forget_code(Processes *processes, struct process *process)
{
	process_forget_runtime(process);
	maps_unref(g_steal_pointer(&process->maps), &processes->n_mappings);
	g_clear_pointer(&process->jit, jit_free);
	g_clear_pointer(&process->inherited_jit, jit_free);
	process->maps_timed_out = false;
	processes->dropped_code = true;
}

static void forget(Processes *processes, struct process *process)
{
	g_hash_table_remove(processes->by_pid, GUINT_TO_POINTER(process->pid));
	g_queue_unlink(queue_of(processes, process), &process->link);
	forget_code(processes, process);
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
	g_free(processes);
}

static uint64_t ago(const Processes *processes, uint64_t ns)
{
	return processes->now_ns - MIN(processes->now_ns, ns);
}

/* Called only as a record begins, so that no process in use is freed. */
static void make_room(Processes *processes, uint64_t time_ns)
{
	size_t factor = processes->early ? 1 : RECORDED_LIMIT_FACTOR;

	processes->now_ns = time_ns;
	/* From a file, a process whose first thread has left could not be read again. */
	if (processes->early)
		forget_unseen(processes, &processes->exited, ago(processes, AFTER_EXIT_NS));
	while (g_hash_table_size(processes->by_pid) > factor * MAX_PROCESSES ||
	       processes->n_mappings > factor * MAX_MAPPINGS)
		forget(processes, (processes->exited.head ?: processes->running.head)->data);
}

bool processes_forget_exited(Processes *processes, uint64_t time_ns)
{
	make_room(processes, MAX(time_ns, processes->now_ns));

	bool dropped = processes->dropped_code;

	processes->dropped_code = false;
	return dropped;
}

void processes_trim(Processes *processes)
{
	if (!processes->early)
		return;
	forget_unseen(processes, &processes->running, ago(processes, MAX_UNSEEN_NS));
	early_records_trim(processes->early, ago(processes, NS_PER_S));
}

void processes_distrust(Processes *processes)
{
	processes->generation += processes->early != NULL;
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

static uint32_t newest_thread(uint32_t pid)
{
	g_autoptr(GArray) threads = proc_threads((pid_t)pid);

	return threads->len ? g_array_index(threads, pid_t, threads->len - 1) : pid;
}

/* /proc shows the present, and records are of the past: what has changed since is left unknown. */
static bool read_process(Processes *processes, struct process *process, uint32_t tid, uint64_t pc)
{
	uint32_t pid = process->pid;

	process->read_ns = processes->now_ns;
	if (!processes->early || !pid)
		return false;
	Maps *maps;
	enum read_result result = maps_read(processes->binaries, pid, pc, process->maps, &maps,
					    &processes->n_mappings);

	/* A process whose first thread has left shows its memory only through the others. */
	if (result == READ_FAILED && tid == pid)
		tid = newest_thread(pid);
	if (result == READ_FAILED && tid != pid)
		result = maps_read(processes->binaries, tid, pc, process->maps, &maps,
				   &processes->n_mappings);
	process->maps_timed_out = result == READ_ABANDONED;
	g_autoptr(GArray) changes = early_records_changes(processes->early, pid, processes->now_ns);

	if (!changes || !maps) {
		maps_unref(maps, &processes->n_mappings);
		return false;
	}
	for (const uint64_t *range = (void *)changes->data; changes->len;
	     changes->len -= 2, range += 2)
		maps_add(&maps, (struct mapping){ range[0], range[1] }, &processes->n_mappings);
	maps_unref(process->maps, &processes->n_mappings);
	process->maps = maps;
	process->compared_ns = 0;
	process->runtime.is_known = false;
	return true;
}

static void restore_trust(Processes *processes, struct process *process, uint32_t tid)
{
	if (process->generation == processes->generation)
		return;
	/* A lost record may have been an exec, after which the old maps would give wrong names. */
	if (!read_process(processes, process, tid, 0) && process->generation)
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
	child = find_or_add(processes, record->pid);
	/* perf writes this record for a process that was running, and then its real mappings. */
	if (!(record->misc & PERF_RECORD_MISC_FORK_EXEC)) {
		child->maps = maps_ref(parent->maps);
		child->inherited_jit = jit_new_inherited(parent->jit, parent->inherited_jit);
	}
	child->generation = child->maps ? processes->generation : 0;
}

static void apply_exec(Processes *processes, const struct record *record)
{
	struct process *process = find_or_add(processes, record->pid);

	forget_code(processes, process);
	process->generation = processes->generation;
	process->read_ns = record->time_ns;
	see(processes, process, false);
}

static void apply_mmap(Processes *processes, const struct record *record,
		       struct early_record *prepared)
{
	const struct record_mmap *map = &record->mmap;

	if (record->misc & PERF_RECORD_MISC_MMAP_DATA)
		return;
	struct process *process = find_or_add(processes, record->pid);
	struct access *mapper = processes->early ? &(struct access){ 0 } : NULL;
	/* A live record was not prepared only if it came among very many. */
	Binary *binary = prepared ? g_steal_pointer(&prepared->binary)
				  : binaries_find(processes->binaries, record, mapper,
						  mapper ? NEED_UNLIKELY : NEED_CERTAIN);

	maps_add(&process->maps,
		 (struct mapping){ map->start, map->start + map->length, map->file_offset, binary },
		 &processes->n_mappings);
	if (binary && map->length >= RUNTIME_MIN_CODE_BYTES)
		process->runtime.is_known = false;
	if (prepared && prepared->access && !process->jit)
		process->jit = jit_new(&processes->jit_budget, prepared->access);
}

void processes_apply(Processes *processes, const struct record *record)
{
	struct early_record *prepared =
		processes->early ? early_records_take(processes->early, record) : NULL;

	make_room(processes, record->time_ns);
	/* Every task outside the agent's pid namespace is 0. */
	if (record->pid && record->type == PERF_RECORD_MMAP2)
		apply_mmap(processes, record, prepared);
	else if (record->pid && record->type == PERF_RECORD_COMM && record->pid == record->tid &&
		 (record->misc & PERF_RECORD_MISC_COMM_EXEC))
		apply_exec(processes, record);
	else if (record->pid && record->type == PERF_RECORD_FORK)
		apply_fork(processes, record);
	else if (record->type == PERF_RECORD_EXIT && record->pid == record->tid &&
		 find(processes, record->pid))
		see(processes, find(processes, record->pid), true);
	early_record_free(prepared);
}

struct process *processes_sampled(Processes *processes, const struct record *sample)
{
	make_room(processes, sample->time_ns);

	/* A task that has been reaped, but is still leaving the CPU, has the pid -1. */
	struct process *process = find_or_add(processes, sample->pid);

	restore_trust(processes, process, sample->tid);
	return process;
}

void processes_expect_code(Processes *processes, struct process *process,
			   const struct record *sample, uint64_t pc)
{
	struct mapping original;

	if (processes->early && process->compared_ns <= ago(processes, REREAD_MAPS_NS) &&
	    copied_code_has_neighbour(process->maps, pc)) {
		process->compared_ns = processes->now_ns;
		if (copied_code_find(processes->binaries, process->maps, sample->tid, pc,
				     &original))
			maps_add(&process->maps, original, &processes->n_mappings);
	}
	if (process->read_ns >= ago(processes, REREAD_MAPS_NS))
		return;
	if (process->maps_timed_out || process->overflow_pc || !maps_find(process->maps, pc))
		read_process(processes, process, sample->tid, process->overflow_pc ?: pc);
	process->overflow_pc = 0;
}

void processes_fill_stack(Processes *processes, const struct record *sample, uint64_t sp)
{
	struct memory_range pages[UINT16_MAX / PAGE_BYTES + 1];
	uint64_t end = sp + MIN(sample->sample.stack_asked_bytes, UINT16_MAX);
	size_t n_pages = 0;
	char byte;

	if (!processes->early || processes->stack_read_ns > ago(processes, READ_STACK_NS))
		return;
	for (uint64_t at = sp + sample->sample.stack_bytes; at < end; at += PAGE_BYTES)
		pages[n_pages++] = (struct memory_range){ at, 1, &byte };
	if (!n_pages)
		return;
	processes->stack_read_ns = processes->now_ns;
	memory_read_ranges((pid_t)sample->tid, pages, n_pages);
}

JitMap *processes_jit_map(Processes *processes, struct process *process)
{
	if (process->runtime.file && process->runtime.file->jit_map_goes_stale)
		return NULL;
	if (!process->jit) {
		pid_t pid = (pid_t)process->pid;
		/* As for perf, a recording's map must be the reader's own or root's. */
		struct access access =
			processes->early
				? access_of_process(pid)
				: (struct access){ pid, pid, geteuid(), getegid(), true, true };

		process->jit = jit_new(&processes->jit_budget, &access);
	}
	return jit_current_map(process->jit, process->exited);
}

JitMap *process_inherited_jit_map(struct process *process)
{
	return process->inherited_jit ? jit_current_map(process->inherited_jit, true) : NULL;
}
