/*
 * The BPF program of iterator.h. The kernel calls it for each thread of the host. It stops none, so
 * it checks after each read that the thread has not run meanwhile.
 */
#define WALKS_OTHER_TASKS

#include "agent/stacks/runtimes.bpf.h"
#include "agent/wallclock/protocol.h"

#include <bpf/bpf_core_read.h>

#define MAX_CGROUP_DEPTH 32
/* A CPU counts as taken from when the look is woken, which is about this long before it runs. */
#define WAKING_NS 50000

/* From the kernel's sched.h. */
#define TASK_WAKING 0x200
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
	uint64_t id;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
};

struct cred {
	struct {
		uint32_t val;
	} uid, gid;
};

struct sched_entity {
	uint64_t sum_exec_runtime;
};

struct sched_info {
	unsigned long long run_delay, last_arrival, last_queued;
};

struct thread_info {
	uint32_t cpu;
};

struct pt_regs {
	uint64_t unused;
};

struct task_struct {
	unsigned __state, flags;
	unsigned on_cpu; /* its size varies, which libbpf allows only for an unsigned field */
	int pid, tgid, recent_used_cpu;
	unsigned in_iowait : 1, sched_contributes_to_load : 1;
	struct thread_info thread_info;
	unsigned long nvcsw, nivcsw;
	uint64_t start_time;
	struct sched_entity se;
	struct sched_info sched_info;
	struct task_struct *group_leader, *real_parent;
	struct css_set *cgroups;
	const struct cred *cred;
};

struct bpf_iter__task {
	void *meta;
	struct task_struct *task;
};
#pragma clang attribute pop

enum cgroup_subsys_id { perf_event_cgrp_id };

/* libbpf would look for a typedef of this name among the kernel's types. */
#define Task struct task_struct

struct look_memory shared;

/* For each process or thread that is looked at, a time at which its ID was its own. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, LOOK_MAX_MEMBERS);
	__type(key, uint32_t);
	__type(value, uint64_t);
} members SEC(".maps");

static __always_inline uint32_t id_of(Task *task)
{
	return host.pid_namespace ? id_in_namespace((uint64_t)task) : task->pid;
}

static __always_inline bool is_member(Task *task)
{
	uint32_t id = id_of(task);
	const uint64_t *known_ns = bpf_map_lookup_elem(&members, &id);

	return known_ns && task->start_time <= *known_ns;
}

/* Threads come in order of ID, so one look finds a child and that child's own. */
static __always_inline bool joins_with_parent(Task *leader)
{
	uint64_t start_ns = leader->start_time;

	if (start_ns < shared.settings.children_since_ns ||
	    !is_member(leader->real_parent->group_leader))
		return false;
	bpf_map_update_elem(&members, &(uint32_t){ id_of(leader) }, &start_ns, BPF_ANY);
	return true;
}

/* Its place in the hierarchy that perf's events and samples go by. */
static __always_inline struct cgroup_subsys_state *cgroup_of(Task *task)
{
	struct cgroup_subsys_state *state = NULL, **all = task->cgroups->subsys;

	if (bpf_core_enum_value_exists(enum cgroup_subsys_id, perf_event_cgrp_id))
		bpf_probe_read_kernel(
			&state, sizeof(state),
			all + bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id));
	return state;
}

static __always_inline bool is_in_cgroup(Task *task)
{
	struct cgroup_subsys_state *state = cgroup_of(task);

	for (int depth = 0; state && depth < MAX_CGROUP_DEPTH; depth++) {
		if (BPF_CORE_READ(state, cgroup, kn, id) == shared.settings.cgroup_id)
			return true;
		state = BPF_CORE_READ(state, parent);
	}
	return false;
}

static __noinline bool is_in_scope(Task *task)
{
	switch (shared.settings.scope) {
	case LOOK_AT_CGROUP:
		return is_in_cgroup(task);
	case LOOK_AT_PROCESSES:
		return is_member(task->group_leader) || joins_with_parent(task->group_leader);
	case LOOK_AT_THREADS:
		return is_member(task);
	default:
		return true;
	}
}

static __always_inline uint64_t fingerprint_of(Task *task)
{
	asm volatile("" ::: "memory");
	return mix(mix(task->pid, task->nvcsw + task->nivcsw), task->se.sum_exec_runtime);
}

/* A thread counts its switch before it leaves the CPU, so the order of these two matters. */
static __always_inline bool has_woken(Task *task, const struct sighting *sighting)
{
	asm volatile("" ::: "memory");
	return task->on_cpu || fingerprint_of(task) != sighting->fingerprint;
}

/* Both bits are set as a thread goes to sleep, and stay until it runs again. */
static __always_inline enum thread_state kind_of_sleep(Task *task)
{
	return BPF_CORE_READ_BITFIELD(task, in_iowait) ||
			       BPF_CORE_READ_BITFIELD(task, sched_contributes_to_load)
		       ? THREAD_IO
		       : THREAD_SLEEPING;
}

/*
 * Whether it woke during the look, and found the look on its CPU. It is then queued there, or was
 * sent to another. One that seldom sleeps was more likely preempted on that other.
 */
static __always_inline bool woke_behind_look(Task *task, uint64_t queued_ns, uint64_t arrived_ns)
{
	uint32_t cpu = bpf_get_smp_processor_id();

	if (task->thread_info.cpu == cpu)
		return queued_ns > arrived_ns;
	return queued_ns + WAKING_NS > arrived_ns && task->recent_used_cpu == cpu &&
	       task->nvcsw > task->nivcsw;
}

/*
 * A look keeps other threads from its own CPU, and must not take that for their usual wait. So they
 * have the state that they had as it arrived. One that was queued at that very moment was running.
 */
static __always_inline enum thread_state state_of(Task *task, uint64_t queued_ns,
						  uint64_t arrived_ns)
{
	unsigned state = task->__state;

	if (task->on_cpu || (queued_ns && queued_ns == arrived_ns))
		return THREAD_RUNNING;
	if ((state && state != TASK_WAKING) ||
	    (queued_ns && woke_behind_look(task, queued_ns, arrived_ns)))
		return kind_of_sleep(task);
	return THREAD_RUNNABLE;
}

static __noinline void read_schedule(Task *task, struct sighting *sighting)
{
	Task *self = (void *)bpf_get_current_task_btf();
	uint64_t queued_ns = 0, arrived_ns = 0;

	sighting->fingerprint = fingerprint_of(task);
	sighting->running_ns = task->se.sum_exec_runtime;
	if (bpf_core_field_exists(task->sched_info.run_delay)) {
		queued_ns = task->sched_info.last_queued;
		arrived_ns = self->sched_info.last_arrival;
		/* The kernel adds a wait for the CPU only when it ends. */
		sighting->runnable_ns =
			task->sched_info.run_delay +
			(queued_ns && queued_ns < arrived_ns ? arrived_ns - queued_ns : 0);
	}
	sighting->state = state_of(task, queued_ns, arrived_ns);
}

static __always_inline struct sighted_stack *stack_of(struct sighting *sighting)
{
	return (struct sighted_stack *)(sighting + 1);
}

static __noinline void read_registers(Task *task, struct sighting *sighting)
{
	struct sighted_stack *stack = stack_of(sighting);
	bool were_read = !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) &&
			 !bpf_probe_read_kernel(stack->registers,
						at_most(bpf_core_type_size(struct pt_regs),
							sizeof(stack->registers)),
						(void *)bpf_task_pt_regs((void *)task));

	stack->woke = has_woken(task, sighting);
	stack->has_registers = were_read && !stack->woke;
}

static __noinline void read_kernel_frames(Task *task, struct sighting *sighting)
{
	struct sighted_stack *stack = stack_of(sighting);
	long bytes = bpf_get_task_stack((void *)task, stack->frames, sizeof(stack->frames), 0);

	stack->woke = has_woken(task, sighting);
	if (bytes > 0 && !stack->woke)
		stack->n_frames = bytes / sizeof(*stack->frames);
}

struct stack_reader {
	Task *task;
	struct sighting *sighting;
};

/* A callback of bpf_loop(). A stack ends at the first page that cannot be read. */
static long copy_page(uint64_t index, struct stack_reader *reader)
{
	struct sighted_stack *stack = stack_of(reader->sighting);
	uint64_t done = stack->stack_bytes, left = shared.settings.stack_bytes - done;
	uint64_t address =
		stack->registers[at_most(shared.settings.sp_register, LOOK_REGISTERS - 1)] + done;
	uint64_t size = at_most(LOOK_PAGE_BYTES - address % LOOK_PAGE_BYTES, left);

	if (!size || !read_target(reader->task, stack->bytes + at_most(done, LOOK_MAX_STACK_BYTES),
				  size, LOOK_PAGE_BYTES, address))
		return 1;
	stack->woke = has_woken(reader->task, reader->sighting);
	if (!stack->woke)
		stack->stack_bytes += size;
	return stack->woke;
}

static __always_inline void read_language(Task *task, struct sighting *sighting)
{
	struct sighted_stack *stack = stack_of(sighting);
	struct walk *walk = begin_walk(sighting->pid);

	if (!walk)
		return;
	walk->message.tid = sighting->tid;
	walk->thread_pointer = thread_pointer_of((uint64_t)task);
	walk->owner = (uint64_t)task->cred->gid.val << 32 | task->cred->uid.val;
	walk_runtime(task, walk);

	uint64_t size = end_walk(walk);

	if (!has_woken(task, sighting) &&
	    !bpf_probe_read_kernel(stack->bytes + at_most(stack->stack_bytes, LOOK_MAX_STACK_BYTES),
				   size, &walk->message))
		stack->walk_bytes = size;
	walk->busy = false;
}

/* A brief wait may end at any step, so the program's own frames come before the kernel's. */
static __always_inline void read_stack(Task *task, struct sighting *sighting)
{
	struct sighted_stack *stack = stack_of(sighting);

	stack->n_frames = stack->stack_bytes = stack->walk_bytes = 0;
	read_registers(task, sighting);
	if (stack->has_registers)
		bpf_loop(LOOK_MAX_STACK_BYTES / LOOK_PAGE_BYTES + 1, copy_page,
			 &(struct stack_reader){ task, sighting }, 0);
	/* What follows must be aligned. */
	stack->stack_bytes &= ~7U;
	if (stack->has_registers && !stack->woke)
		read_language(task, sighting);
	if (!stack->woke)
		read_kernel_frames(task, sighting);
	sighting->size += sizeof(*stack) + stack->stack_bytes + stack->walk_bytes;
}

/* Returning 1 ends the agent's read(), and the next one starts with the same thread. */
SEC("iter.s/task") int tally_look(struct bpf_iter__task *context)
{
	Task *task = (void *)context->task;

	if (!task || task->flags & PF_EXITING || !is_in_scope(task))
		return 0;
	if (shared.used > LOOK_OUTPUT_BYTES)
		return 1;

	struct sighting *sighting = (void *)shared.output + at_most(shared.used, LOOK_OUTPUT_BYTES);
	struct cgroup_subsys_state *cgroup = cgroup_of(task);

	*sighting = (struct sighting){ sizeof(*sighting),
				       host.pid_namespace ? id_of(task->group_leader) : task->tgid,
				       id_of(task), .time_ns = bpf_ktime_get_ns(),
				       .start_ns = task->start_time };
	sighting->cgroup_id = BPF_CORE_READ(cgroup, cgroup, kn, id);
	read_schedule(task, sighting);
	if (sighting->state != THREAD_RUNNING &&
	    shared.fingerprints[at_most(sighting->tid % LOOK_SLOTS, LOOK_SLOTS - 1)] !=
		    sighting->fingerprint)
		read_stack(task, sighting);
	shared.used += sighting->size;
	return 0;
}
