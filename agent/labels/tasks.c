#include "agent/labels/tasks.h"

#include "agent/files/reader.h"
#include "agent/files/wait_limit.h"
#include "agent/kubernetes/pods.h"
#include "agent/labels/cgroups.h"
#include "agent/labels/inspect.h"
#include "agent/labels/program.h"
#include "agent/process/runtime_file.h"

/* Past this the least recently seen thread is forgotten, and read again if it is sampled. */
#define MAX_THREADS 16384
/* Records from a file cannot be read again, and `report` need not be as light as `run`. */
#define RECORDED_LIMIT_FACTOR 64
/* A thread is still sampled after its exit record, while it is torn down. */
#define AFTER_EXIT_NS NS_PER_S
/* What could not be read from /proc is tried again after this long. */
#define RETRY_NS (5 * NS_PER_S)
/* For reads of programs. Past it a sample lacks their labels, and a later one tries again. */
#define WAIT_BURST_NS (2 * NS_PER_S)
/* The ID of a task that has been reaped, but is still leaving the CPU. */
#define REAPED UINT32_MAX

/* It lives as long as any of its threads is in the table. */
struct task_group {
	uint32_t pid;
	unsigned n_threads;
	char comm[TASK_NAME_SIZE];
	Program *program;
	struct placement placement;
	unsigned version;    /* of `comm` and `program` */
	unsigned generation; /* of trust in records */
	uint64_t retry_ns;
	bool is_late; /* the read of `program` was put off or abandoned */
};

struct thread {
	uint32_t tid;
	struct task_group *group;
	char name[TASK_NAME_SIZE];
	unsigned generation;
	bool exited;
	uint64_t seen_ns, retry_ns;
	GList link;

	/* The labeller's cache, and what it was made from. */
	struct label_cache cache;
	uint64_t version;
	CgroupPath *cgroup;
};

struct Tasks {
	Resolver *resolver;
	Lookahead *lookahead;
	struct cgroups cgroups;
	GHashTable *groups;	/* by pid */
	GHashTable *threads;	/* by pid and tid */
	GQueue running, exited; /* the least recently seen first */
	unsigned generation;
	uint64_t now_ns;
	struct wait_limit waits;
	uint64_t n_unlabelled;
	bool is_filtered;
	struct thread *found; /* by the latest tasks_find() */
};

Tasks *tasks_new(Resolver *resolver, const struct cgroup_layout *layout)
{
	Tasks *tasks = g_new0(Tasks, 1);

	tasks->resolver = resolver;
	tasks->waits.burst_ns = WAIT_BURST_NS;
	tasks->lookahead = layout ? lookahead_new(!layout->ids_suffice) : NULL;
	tasks->groups = g_hash_table_new(NULL, NULL);
	tasks->threads = g_hash_table_new(NULL, NULL);
	cgroups_init(&tasks->cgroups, layout);
	return tasks;
}

Lookahead *tasks_lookahead(Tasks *tasks)
{
	return tasks->lookahead;
}

static void *key_of(uint32_t pid, uint32_t tid)
{
	return GSIZE_TO_POINTER((uint64_t)pid << 32 | tid);
}

static struct task_group *find_group(const Tasks *tasks, uint32_t pid)
{
	return g_hash_table_lookup(tasks->groups, GUINT_TO_POINTER(pid));
}

static GQueue *queue_of(Tasks *tasks, const struct thread *thread)
{
	return thread->exited ? &tasks->exited : &tasks->running;
}

static void forget(Tasks *tasks, struct thread *thread)
{
	struct task_group *group = thread->group;

	g_hash_table_remove(tasks->threads, key_of(group->pid, thread->tid));
	g_queue_unlink(queue_of(tasks, thread), &thread->link);
	cgroup_path_unref(thread->cgroup);
	g_free(thread);
	if (--group->n_threads)
		return;
	if (find_group(tasks, group->pid) == group)
		g_hash_table_remove(tasks->groups, GUINT_TO_POINTER(group->pid));
	program_unref(group->program);
	placement_clear(&group->placement);
	g_free(group);
}

static void forget_oldest(Tasks *tasks)
{
	forget(tasks, (tasks->exited.head ?: tasks->running.head)->data);
}

void tasks_free(Tasks *tasks)
{
	if (!tasks)
		return;
	while (g_hash_table_size(tasks->threads))
		forget_oldest(tasks);
	g_hash_table_unref(tasks->threads);
	g_hash_table_unref(tasks->groups);
	g_clear_pointer(&tasks->lookahead, lookahead_free);
	cgroups_clear(&tasks->cgroups);
	g_free(tasks);
}

/* Called only as a record or a sample begins, so that no thread in use is freed. */
static void advance(Tasks *tasks, uint64_t time_ns)
{
	size_t limit = (size_t)MAX_THREADS * (tasks->lookahead ? 1 : RECORDED_LIMIT_FACTOR);

	tasks->now_ns = time_ns;
	while (tasks->exited.head &&
	       ((struct thread *)tasks->exited.head->data)->seen_ns + AFTER_EXIT_NS < time_ns)
		forget_oldest(tasks);
	while (g_hash_table_size(tasks->threads) > limit)
		forget_oldest(tasks);
}

void tasks_trim(Tasks *tasks)
{
	cgroup_index_trim(tasks->cgroups.index);
}

void tasks_note_filter(Tasks *tasks)
{
	tasks->is_filtered = true;
}

struct unlabelled tasks_take_unlabelled(Tasks *tasks)
{
	/* Both limits tend to be reached together, and then by the same samples. */
	uint64_t samples = MAX(tasks->n_unlabelled, tasks->cgroups.n_unlabelled);

	tasks->n_unlabelled = tasks->cgroups.n_unlabelled = 0;
	return (struct unlabelled){ samples, samples && tasks->is_filtered };
}

void tasks_distrust(Tasks *tasks)
{
	tasks->generation += tasks->lookahead != NULL;
}

static void see(Tasks *tasks, struct thread *thread, bool exited)
{
	g_queue_unlink(queue_of(tasks, thread), &thread->link);
	thread->exited = exited;
	thread->seen_ns = tasks->now_ns;
	g_queue_push_tail_link(queue_of(tasks, thread), &thread->link);
}

static void set_name(struct thread *thread, const char *name)
{
	g_strlcpy(thread->name, name, sizeof(thread->name));
	thread->cache.window = 0;
	if (thread->tid != thread->group->pid)
		return;
	memcpy(thread->group->comm, thread->name, sizeof(thread->name));
	thread->group->version++;
}

/* Takes the reference. */
static void set_program(struct task_group *group, Program *program)
{
	program_unref(group->program);
	group->program = program;
	group->version++;
	group->retry_ns = 0;
}

static struct thread *add_thread(Tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct task_group *group = find_group(tasks, pid);
	struct thread *thread = g_new(struct thread, 1);

	if (!group) {
		group = g_new(struct task_group, 1);
		*group = (struct task_group){ pid, .program = program_new(),
					      .generation = tasks->generation };
		g_hash_table_insert(tasks->groups, GUINT_TO_POINTER(pid), group);
	}
	group->n_threads++;
	*thread =
		(struct thread){ tid, group, .generation = tasks->generation, .link.data = thread };
	g_hash_table_insert(tasks->threads, key_of(pid, tid), thread);
	g_queue_push_tail_link(&tasks->running, &thread->link);
	return thread;
}

/* A lost record may have been a rename, an exec, or a fork that gave the pid to another. */
static void drop_distrusted(const Tasks *tasks, struct thread *thread)
{
	struct task_group *group = thread->group;

	if (thread->generation != tasks->generation) {
		thread->name[0] = '\0';
		thread->cache.window = 0;
		thread->retry_ns = 0;
	}
	if (group->generation != tasks->generation) {
		group->comm[0] = '\0';
		set_program(group, program_new());
		placement_clear(&group->placement);
	}
	thread->generation = group->generation = tasks->generation;
}

static struct thread *find_or_add(Tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct thread *thread = g_hash_table_lookup(tasks->threads, key_of(pid, tid));

	/* It is left over from an earlier process that had this pid. */
	if (thread && thread->group != find_group(tasks, pid)) {
		forget(tasks, thread);
		thread = NULL;
	}
	if (!thread)
		thread = add_thread(tasks, pid, tid);
	drop_distrusted(tasks, thread);
	see(tasks, thread, thread->exited);
	return thread;
}

static void read_name(Tasks *tasks, uint32_t pid, uint32_t tid, char name[TASK_NAME_SIZE])
{
	name[0] = '\0';
	if (lookahead_has_exited(tasks->lookahead, tid) && tid != pid)
		return;
	inspect_name(tid, name);
	if (lookahead_has_change(tasks->lookahead, tid, CHANGE_RENAME, UINT64_MAX) ||
	    lookahead_has_change(tasks->lookahead, pid, CHANGE_FORK | CHANGE_EXEC, UINT64_MAX))
		name[0] = '\0';
}

static void read_program(Tasks *tasks, struct task_group *group, uint32_t tid)
{
	int64_t start_ns = tally_monotonic_ns();

	program_read(group->program, tasks->lookahead, group->pid, tid);
	wait_limit_charge(&tasks->waits, start_ns);
}

static void complete_group(Tasks *tasks, struct task_group *group, uint32_t tid)
{
	bool is_whole = group->program->exe && group->program->environment;

	if (!group->comm[0]) {
		read_name(tasks, group->pid, group->pid, group->comm);
		group->version++;
	}
	if (!is_whole && wait_limit_is_reached(&tasks->waits)) {
		group->is_late |= !group->retry_ns;
		return;
	}
	group->retry_ns = tasks->now_ns + RETRY_NS;
	group->is_late = false;
	if (is_whole)
		return;

	uint64_t abandoned = reader_abandoned();

	/* A process's first thread may have left, or the sampled one may have. */
	read_program(tasks, group, group->pid);
	if (tid != group->pid)
		read_program(tasks, group, tid);
	group->is_late = reader_abandoned() != abandoned &&
			 !(group->program->exe && group->program->environment);
}

/* Asks /proc for whatever no record has told. */
static void complete(Tasks *tasks, struct thread *thread)
{
	struct task_group *group = thread->group;
	char name[TASK_NAME_SIZE];

	if (!tasks->lookahead || !group->pid || group->pid == REAPED)
		return;
	if (!thread->name[0] && tasks->now_ns >= thread->retry_ns) {
		thread->retry_ns = tasks->now_ns + RETRY_NS;
		read_name(tasks, group->pid, thread->tid, name);
		if (name[0])
			set_name(thread, name);
	}
	program_collect(group->program, tasks->lookahead, false);
	if (tasks->now_ns >= group->retry_ns)
		complete_group(tasks, group, thread->tid);
}

/* Returns the record's change, once its process's program has all that was read before it. */
static Change *take_change(Tasks *tasks, const struct record *record, bool ends_program)
{
	struct task_group *group = find_group(tasks, record->pid);

	if (!tasks->lookahead)
		return NULL;
	if (group && ends_program)
		program_collect(group->program, tasks->lookahead, true);
	return lookahead_take(tasks->lookahead, record);
}

static void inherit_cgroup(Tasks *tasks, struct thread *child, struct thread *parent)
{
	struct placement *placement = &parent->group->placement;
	struct task_id id = { parent->group->pid, parent->tid, tasks->now_ns };

	if (tasks->lookahead && !tasks->cgroups.layout.ids_suffice && id.pid)
		placement_inherit(&child->group->placement, placement,
				  placement_find(placement, tasks->lookahead, &id));
}

/* A new thread or process has the name of the thread that made it. */
static void apply_fork(Tasks *tasks, const struct record *record)
{
	bool is_process = record->pid == record->tid;
	Change *fork = take_change(tasks, record, is_process);

	if (is_process)
		g_hash_table_remove(tasks->groups, GUINT_TO_POINTER(record->pid));
	struct thread *child = find_or_add(tasks, record->pid, record->tid);
	struct thread *parent =
		find_or_add(tasks, record->task.parent_pid, record->task.parent_tid);

	see(tasks, child, false);
	/* perf writes such a record for a task that was already running. It inherits nothing. */
	if (record->time_ns && !(record->misc & PERF_RECORD_MISC_FORK_EXEC) && child != parent) {
		complete(tasks, parent);
		set_name(child, parent->name);
		if (child->group != parent->group && is_process) {
			set_program(child->group, program_ref(parent->group->program));
			inherit_cgroup(tasks, child, parent);
		}
	}
	if (fork)
		placement_start(&child->group->placement, tasks->lookahead, fork, record->time_ns);
	change_unref(fork);
}

static void apply_comm(Tasks *tasks, const struct record *record)
{
	bool is_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
	Change *change = take_change(tasks, record, is_exec);
	struct thread *thread = find_or_add(tasks, record->pid, record->tid);

	set_name(thread, record->comm);
	if (is_exec) {
		/*
		 * A thread that execs takes the place of the first, which has had its exit record.
		 */
		see(tasks, thread, false);
		set_program(thread->group, program_new_at_exec(change));
	}
	if (is_exec && change)
		placement_start(&thread->group->placement, tasks->lookahead, change,
				record->time_ns);
	change_unref(change);
}

static void apply_mmap(Tasks *tasks, const struct record *record)
{
	struct task_group *group = find_group(tasks, record->pid);

	/* It may be a runtime, or the executable of a process that was sampled during its exec. */
	if (group && (record->mmap.length >= RUNTIME_MIN_CODE_BYTES ||
		      (group->program->saw_exec && !group->program->saw_mapping)))
		group->version++;
	/* Of a live process whose exec was not seen, /proc tells more surely. */
	if (group && group->generation == tasks->generation &&
	    !(record->misc & PERF_RECORD_MISC_MMAP_DATA) &&
	    (group->program->saw_exec || !tasks->lookahead))
		program_add_mapping(group->program, &record->mmap, group->comm);
}

static void apply_exit(Tasks *tasks, const struct record *record)
{
	struct thread *thread =
		g_hash_table_lookup(tasks->threads, key_of(record->pid, record->tid));

	change_unref(take_change(tasks, record, false));
	if (!thread)
		return;
	see(tasks, thread, true);
	if (tasks->lookahead)
		placement_collect(&thread->group->placement, tasks->lookahead);
}

void tasks_apply(Tasks *tasks, const struct record *record)
{
	advance(tasks, record->time_ns);
	if (record->type == PERF_RECORD_CGROUP && tasks->cgroups.layout.has_v2_ids)
		cgroup_index_add(tasks->cgroups.index, record->cgroup.id, record->cgroup.path);
	/* Every task outside the agent's pid namespace is 0. */
	if (!record->pid)
		return;
	if (record->type == PERF_RECORD_FORK)
		apply_fork(tasks, record);
	else if (record->type == PERF_RECORD_COMM)
		apply_comm(tasks, record);
	else if (record->type == PERF_RECORD_MMAP2)
		apply_mmap(tasks, record);
	else if (record->type == PERF_RECORD_EXIT)
		apply_exit(tasks, record);
}

static struct record latest_sample(const Tasks *tasks)
{
	return (struct record){ PERF_RECORD_SAMPLE, .pid = tasks->found->group->pid,
				.tid = tasks->found->tid, .time_ns = tasks->now_ns };
}

static const char *find_runtime(void *context)
{
	const Tasks *tasks = context;
	struct record at = latest_sample(tasks);

	return tasks->resolver ? resolver_runtime(tasks->resolver, &at) : NULL;
}

static const char *find_build_id(void *context)
{
	const Tasks *tasks = context;
	Program *program = tasks->found->group->program;
	struct record at = latest_sample(tasks);

	if (!program->build_id)
		program->build_id = g_strdup(resolver_build_id(tasks->resolver, &at,
							       program->exe_address, program->exe));
	return program->build_id;
}

struct label_cache *tasks_find(Tasks *tasks, const struct task_id *id, struct task *task)
{
	advance(tasks, id->time_ns);

	struct thread *thread = tasks->found = find_or_add(tasks, id->pid, id->tid);
	struct task_group *group = thread->group;

	complete(tasks, thread);

	const Program *program = group->program;
	CgroupPath *cgroup = cgroups_find(&tasks->cgroups, &group->placement, tasks->lookahead, id);
	bool is_in_pod = tasks->lookahead && cgroup && cgroup->pod;
	struct pod_lookup pod = pods_look_up(is_in_pod ? cgroup : NULL, group->comm);
	/* Both numbers only rise, so their sum changes when either does. */
	uint64_t version = ((uint64_t)group->version + pod.version) << 7 | id->state << 4 |
			   id->did_not_run << 3 | id->is_idle << 2 | !program->exe << 1 |
			   !program->environment;

	tasks->n_unlabelled += group->is_late || !pod.is_whole;
	if (version != thread->version || cgroup != thread->cgroup) {
		cgroup_path_unref(thread->cgroup);
		thread->cgroup = cgroup_path_ref(cgroup);
		thread->version = version;
		thread->cache.window = 0;
	}
	*task = (struct task){ .pid = id->pid == REAPED ? 0 : id->pid,
			       .tid = id->tid == REAPED ? 0 : id->tid,
			       .comm = id->is_idle ? "swapper" : group->comm,
			       .thread_name = thread->name,
			       .exe = program->exe,
			       .environment = program->environment,
			       .cgroup = cgroup,
			       .is_in_pod = is_in_pod,
			       .build_id = find_build_id,
			       .runtime = find_runtime,
			       .context = tasks,
			       .state = id->state,
			       .did_not_run = id->did_not_run };
	return &thread->cache;
}
