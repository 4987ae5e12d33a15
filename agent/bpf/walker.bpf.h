/*
 * The BPF side of walkers.h: the maps, and what every runtime's walker needs of the kernel.
 *
 * The walkers are compiled twice. At a sample they read the current task. With WALKS_OTHER_TASKS
 * they read a waiting one, from a program that may sleep.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/bpf/protocol.h"
#include "agent/bpf/target_memory.h"

#define MAX_PID_LEVELS 8
#define RECENT_SLOTS 128

const volatile struct host_constants host = { 0 };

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
	uint64_t thread_pointer;
	uint64_t owner; /* the thread's user and group */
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

/*
 * WALKER_LOOP() defines a function that calls `step` while that says GO_ON, up to `limit` times.
 * The verifier must check a step once, and not once for each turn. It does so for a global
 * function, and for the callback of bpf_loop(), which alone can be handed another task.
 */
#ifdef WALKS_OTHER_TASKS

struct turn {
	target_memory memory;
	int progress;
};

#define WALKER_FUNCTION static __noinline
#define WALKER_LOOP(name, step, limit)                                                             \
	static long name##_turn(uint64_t index, struct turn *turn)                                 \
	{                                                                                          \
		turn->progress = step(turn->memory);                                               \
		return turn->progress != GO_ON;                                                    \
	}                                                                                          \
	static __always_inline int name(target_memory memory)                                      \
	{                                                                                          \
		struct turn turn = { memory, GO_ON };                                              \
                                                                                                   \
		bpf_loop(limit, name##_turn, &turn, 0);                                            \
		return turn.progress;                                                              \
	}
#define COPY_FROM(memory, buffer, size, address)                                                   \
	bpf_copy_from_user_task(buffer, size, address, memory, 0)

#else

#define WALKER_FUNCTION __noinline
#define WALKER_LOOP(name, step, limit)                                                             \
	__noinline int name(target_memory memory)                                                  \
	{                                                                                          \
		for (int i = 0; i < (limit); i++) {                                                \
			int progress = step(memory);                                               \
                                                                                                   \
			if (progress != GO_ON)                                                     \
				return progress;                                                   \
		}                                                                                  \
		return GO_ON;                                                                      \
	}
#define COPY_FROM(memory, buffer, size, address) bpf_probe_read_user(buffer, size, address)

#endif

OBJECTS_INLINE bool read_target(target_memory memory, void *buffer, uint64_t size, uint64_t room,
				uint64_t address)
{
	/* The compiler would leave an unused argument unset, and the verifier refuses that. */
	asm volatile("" : : "r"(memory));
	return !COPY_FROM(memory, buffer, __builtin_constant_p(size) ? size : at_most(size, room),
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

/* 0 if it cannot be read. */
static __always_inline uint64_t kernel_integer(uint64_t address, uint32_t size)
{
	uint64_t value = 0;

	bpf_probe_read_kernel(&value, size, (const void *)address);
	return value;
}

/* A task's ID as the agent sees it; 0 if it is outside the agent's namespace. */
static __always_inline uint32_t id_in_namespace(uint64_t task)
{
	uint64_t pid = kernel_integer(task + host.kernel.task_pid, 8);
	unsigned levels = kernel_integer(pid + host.kernel.pid_level, 4);

	for (unsigned level = 1; level <= levels && level < MAX_PID_LEVELS; level++) {
		uint64_t upid = pid + host.kernel.pid_upids + level * host.kernel.upid_size;
		uint64_t space = kernel_integer(upid + host.kernel.upid_namespace, 8);

		if (kernel_integer(space + host.kernel.namespace_inode, 4) == host.pid_namespace)
			return kernel_integer(upid + host.kernel.upid_number, 4);
	}
	return 0;
}

static __always_inline uint64_t thread_pointer_of(uint64_t task)
{
	return kernel_integer(task + host.kernel.task_thread_pointer, 8);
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

/* Takes the result of the loop over a walk's frames, and returns it. */
static __always_inline int set_outcome(struct walk *walk, int progress)
{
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

/* NULL if the process is no target. Otherwise the caller fills in the thread's details. */
static __always_inline struct walk *begin_walk(uint32_t pid)
{
	const struct walk_target *target = bpf_map_lookup_elem(&targets, &pid);
	struct walk *walk = target ? element(&walks, 0) : NULL;

	/* A uprobe's program can be interrupted by another. */
	if (!walk || walk->busy)
		return NULL;
	walk->busy = true;
	walk->pid = pid;
	walk->target = *target;
	walk->message = (struct walk_message){ MESSAGE_WALK, .start_ns = bpf_ktime_get_ns() };
	return walk;
}

/* Returns the size of its message. The caller clears `busy` once it has sent that. */
static __always_inline uint64_t end_walk(struct walk *walk)
{
	walk->message.end_ns = bpf_ktime_get_ns();
	return sizeof(walk->message) +
	       at_most(walk->message.n_steps, MAX_WALK_STEPS) * sizeof(struct walk_step);
}
