/* The BPF side of walkers.h: the maps, and what every runtime's walker needs of the kernel. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "agent/bpf/protocol.h"
#include "agent/bpf/target_memory.h"

#define MAX_PID_LEVELS 8
#define RECENT_SLOTS 128

/* The kernel's types, as far as they are used. libbpf finds the real offsets as it loads. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
	unsigned inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned level;
	struct upid numbers[1];
};

struct thread_struct {
	unsigned long fsbase;
};

struct task_struct {
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct thread_struct thread;
};

struct thread_struct___arm64 {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___arm64 {
	struct thread_struct___arm64 thread;
};
#pragma clang attribute pop

/* The inode of the agent's pid namespace, or 0 if that is the host's. */
const volatile uint32_t pid_namespace = 0;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_WALK_TARGETS);
	__type(key, uint32_t);
	__type(value, struct walk_target);
} targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} messages SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SENT_NOTE_SLOTS);
	__type(key, uint32_t);
	__type(value, uint64_t);
} sent_notes SEC(".maps");

/* Within one walk an address is an identity, so what was worked out from it is good again. */
struct recent {
	uint64_t walk_ns, address, value;
};

/* The walk that a CPU is making. */
struct walk {
	uint32_t busy, pid;
	uint64_t r14, r15; /* of x86-64, where the event gives registers; else anything */
	struct walk_target target;
	struct recent recent[RECENT_SLOTS];
	struct walk_message message;
	struct walk_step steps[MAX_WALK_STEPS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct walk));
} walks SEC(".maps");

static __always_inline void *element(void *array, uint32_t index)
{
	return bpf_map_lookup_elem(array, &index);
}

/* The compiler would otherwise test one copy of a size, and give the verifier another. */
static __always_inline uint64_t at_most(uint64_t value, uint64_t limit)
{
	asm volatile("" : "+r"(value));
	if (value > limit)
		value = limit;
	asm volatile("" : "+r"(value));
	return value;
}

enum progress { GO_ON, DONE, FAILED };

OBJECTS_INLINE bool read_target(void *memory, void *buffer, uint64_t size, uint64_t room,
				uint64_t address)
{
	return !bpf_probe_read_user(buffer, __builtin_constant_p(size) ? size : at_most(size, room),
				    (const void *)address);
}

/* Its `value` is 0 unless this walk has set it. */
static __always_inline struct recent *recall(struct walk *walk, uint64_t address)
{
	struct recent *recent =
		&walk->recent[at_most(mix(0, address) % RECENT_SLOTS, RECENT_SLOTS - 1)];

	if (recent->walk_ns != walk->message.start_ns || recent->address != address)
		*recent = (struct recent){ walk->message.start_ns, address };
	return recent;
}

/* A task's ID as the agent sees it; 0 if it is outside the agent's namespace. */
static __always_inline uint32_t id_in_namespace(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	unsigned levels = BPF_CORE_READ(pid, level);

	for (unsigned level = 1; level <= levels && level < MAX_PID_LEVELS; level++) {
		struct upid *number =
			(void *)&pid->numbers[0] + level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline uint32_t current_pid(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	return pid_namespace ? id_in_namespace(BPF_CORE_READ(task, group_leader))
			     : bpf_get_current_pid_tgid() >> 32;
}

static __always_inline uint32_t current_tid(void)
{
	return pid_namespace ? id_in_namespace((void *)bpf_get_current_task())
			     : (uint32_t)bpf_get_current_pid_tgid();
}

static __always_inline uint64_t current_thread_pointer(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct task_struct___arm64 *arm64 = (void *)task;

	return bpf_core_field_exists(task->thread.fsbase)
		       ? BPF_CORE_READ(task, thread.fsbase)
		       : BPF_CORE_READ(arm64, thread.uw.tp_value);
}

/* False, and the walk is marked, if there is no room. */
static __always_inline bool add_step(struct walk *walk, struct walk_step step)
{
	uint64_t index = walk->message.n_steps;

	if (index >= MAX_WALK_STEPS) {
		walk->message.outcome = WALK_TOO_DEEP;
		return false;
	}
	walk->steps[at_most(index, MAX_WALK_STEPS - 1)] = step;
	walk->message.n_steps++;
	return true;
}

/*
 * Calls `step` for one frame after another. It must be a global function, because the verifier
 * checks one of those once, and not once for each turn.
 */
static __always_inline int repeat_step(struct walk *walk, int (*step)(void))
{
	int progress = GO_ON;

	for (int i = 0; progress == GO_ON && i <= MAX_WALK_STEPS; i++)
		progress = step();
	if (progress != DONE)
		walk->message.outcome = progress == GO_ON ? WALK_TOO_DEEP : WALK_FAILED;
	return progress;
}

static __always_inline bool note_was_sent(uint64_t key)
{
	const uint64_t *sent = element(&sent_notes, key % SENT_NOTE_SLOTS);

	return sent && *sent == key;
}

/* The agent reads messages when it reads samples, so none has to wake it. */
static __always_inline bool send_note(struct note_header *note, uint64_t size)
{
	uint64_t *sent = element(&sent_notes, note->key % SENT_NOTE_SLOTS);

	note->kind = MESSAGE_NOTE;
	if (!sent || bpf_ringbuf_output(&messages, note, size, BPF_RB_NO_WAKEUP))
		return false;
	*sent = note->key;
	return true;
}

/* NULL if the current process is no target. */
static __always_inline struct walk *begin_walk(void)
{
	uint32_t pid = current_pid();
	const struct walk_target *target = bpf_map_lookup_elem(&targets, &pid);
	struct walk *walk = target ? element(&walks, 0) : NULL;

	/* A uprobe's program can be interrupted by another. */
	if (!walk || walk->busy)
		return NULL;
	walk->busy = true;
	walk->pid = pid;
	walk->target = *target;
	walk->message = (struct walk_message){ MESSAGE_WALK, current_tid(), bpf_ktime_get_ns() };
	return walk;
}

static __always_inline void end_walk(struct walk *walk)
{
	uint64_t steps = at_most(walk->message.n_steps, MAX_WALK_STEPS);

	walk->message.end_ns = bpf_ktime_get_ns();
	bpf_ringbuf_output(&messages, &walk->message,
			   sizeof(walk->message) + steps * sizeof(struct walk_step),
			   BPF_RB_NO_WAKEUP);
	walk->busy = false;
}
