/* What the agent and its BPF program pass to each other. Both compile this header. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_WALK_TARGETS 4096
#define MAX_WALK_STEPS 1024
#define SENT_NOTE_SLOTS 32768
#define WALK_DETAIL_WORDS 14
/* Of a frame whose place in its code is not known. */
#define NO_POSITION 0xffffff

/* Offsets of fields in the kernel's task_struct, pid, upid and pid_namespace. */
struct kernel_layout {
	uint32_t task_leader, task_pid, task_thread_pointer;
	uint32_t pid_level, pid_upids;
	uint32_t upid_size, upid_number, upid_namespace;
	uint32_t namespace_inode;
};

/* What the agent sets before it loads the program. */
struct host_constants {
	uint32_t pid_namespace; /* the inode of the agent's, or 0 if that is the host's */
	struct kernel_layout kernel;
};

/* A process whose frames are wanted. Only its runtime's walker knows what the details mean. */
struct walk_target {
	uint64_t runtime;
	uint64_t details[WALK_DETAIL_WORDS];
};

enum walk_message_kind { MESSAGE_WALK, MESSAGE_NOTE };

enum walk_outcome {
	WALK_WHOLE,
	WALK_TOO_DEEP, /* the outer frames did not fit */
	WALK_FAILED,
};

/* One frame, or the end of the frames that one native call of the interpreter is running. */
struct walk_step {
	/* A frame's is its note's key. An end's is an address in that call's native frame, or 0. */
	uint64_t value;
	uint32_t position; /* in the frame's code */
	uint32_t is_end;
};

/* The frames of one thread, innermost first. The kernel took its sample just before or after. */
struct walk_message {
	uint32_t kind;
	uint32_t tid;
	uint64_t start_ns, end_ns;
	uint32_t outcome, n_steps;
	struct walk_step steps[];
};

/*
 * Begins a runtime's description of a piece of code. It is sent once, ahead of the first walk that
 * has its key, so code keeps its name though it is freed, or its process exits, straight after.
 */
struct note_header {
	uint32_t kind;
	uint32_t runtime;
	uint64_t key;
};
