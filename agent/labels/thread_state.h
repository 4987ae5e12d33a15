/* What a thread was doing at a sample of the wall clock. BPF compiles this header too. */
#pragma once

enum thread_state {
	THREAD_UNKNOWN, /* the sample is of another event */
	THREAD_RUNNING,
	THREAD_RUNNABLE, /* it waits for a CPU, or its cgroup's quota holds it back */
	THREAD_SLEEPING,
	THREAD_IO, /* it sleeps uninterruptibly, which `ps` shows as D */
};
