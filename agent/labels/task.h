/* What is known of a thread at the time of one sample. Labels are made from this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/cgroup/path.h"
#include "agent/labels/thread_state.h"

/* What a process's environment says about its labels. Never changed once it is made. */
struct environment {
	bool is_whole;	/* false if it was too long to read to its end */
	char *values[]; /* one for each row of the table of labels; NULL where it sets none */
};

/* A pointer is NULL, a name is "" and an ID is 0 where it is not known. All is borrowed. */
struct task {
	uint32_t pid, tid;
	const char *comm, *thread_name;
	const char *exe;
	const struct environment *environment;
	const CgroupPath *cgroup;
	bool is_in_pod; /* a pod of this node, and not one that a file recorded elsewhere names */
	/* It may have to open the executable, so it is called only for samples that need it. */
	const char *(*build_id)(void *context);
	const char *(*runtime)(void *context); /* likewise */
	void *context;
	enum thread_state state;
	bool did_not_run;
};

/* The thread that a sample is of, as any source of samples can tell. */
struct task_id {
	uint32_t pid, tid; /* 0 for a task outside the agent's pid namespace */
	uint64_t time_ns;
	uint64_t cgroup_id; /* 0 if the source gives none */
	bool is_idle;	    /* the kernel's idle task */
	enum thread_state state;
	bool did_not_run; /* it slept through the whole window */
};
