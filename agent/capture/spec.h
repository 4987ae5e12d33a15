/* What a capture is asked to measure, and how it answers. */
#pragma once

#include <sys/types.h>

#include "agent/labels/labeller.h"
#include "agent/stacks/resolver.h"

enum target_kind {
	TARGET_HOST,
	TARGET_CPUS,
	TARGET_CGROUP,
	TARGET_PROCESS, /* a running process, with all its threads and its later children */
	TARGET_THREADS, /* some running threads, and what they start */
	TARGET_COMMAND, /* a child that waits to exec: measuring starts when it does */
};

struct target {
	enum target_kind kind;
	pid_t pid;
	const char *cpus;   /* "0-3,8" */
	const char *cgroup; /* a path, absolute or below the cgroup mount */
	/* In place of `pid`: processes or threads, as "12,13". In place of `cgroup`: several. */
	const char *ids;
	const char *const *cgroups;
	bool no_inherit; /* leaves out the threads and children that start later */
};

/* Counted events may be opened several times, each under a name such as "cycles@CPU3". */
enum split {
	SPLIT_NONE,
	SPLIT_BY_CPU,
	SPLIT_BY_CGROUP,
	SPLIT_AMONG_CGROUPS, /* the first event is counted in the first cgroup, and so on */
};

#define SPEC_FILTER "--filter="
#define SPEC_MAX_RING_PAGES (1U << 18)

/* Read only during capture_start(), but for `labels.include`, which must outlive the capture. */
struct capture_spec {
	/*
	 * Lists in perf's syntax, NULL-terminated; or NULL. SPEC_FILTER begins a filter for the
	 * list before.
	 */
	const char *const *sampled;
	const char *const *counted; /* the same; an event that does not open is not_supported */
	unsigned service_counters;  /* so many of the busiest cgroups get copies of those */
	struct target target;
	enum split split;
	bool only_user, only_kernel; /* for the events that name no mode of their own */
	/*
	 * If set, it is called between opening the events and starting them, and a command's do not
	 * start at its exec.
	 */
	void (*wait)(void *context);
	void *wait_context;
	/* For events with no period of their own. At most one of the first two is set. */
	uint64_t period;
	uint64_t frequency_hz; /* the kernel's frequency mode, or for a clock the same as rate_hz */
	uint64_t rate_hz;      /* otherwise, a period that gives about this rate; 0 for 99 */
	unsigned ring_pages;   /* 0 to fit the rate and the budget */
	enum call_graph call_graph;
	unsigned stack_bytes;	   /* 0 for the default */
	bool affords_large_copies; /* so at a modest rate the default is the kernel's largest */
	bool runtimes;		   /* find language runtimes, and their frames */
	const char *program;	   /* that a command is about to run, or NULL */
	struct label_options labels;
	int64_t window_ns;   /* 0 for one window, unless that would grow too large */
	bool aligned;	     /* windows end at multiples of window_ns on the wall clock */
	int64_t duration_ns; /* 0 for until it is stopped, or its process ends */
};

/*
 * Gets each window, in order, on one of the capture's threads, and must not wait for the network
 * or the disk. The batch has its window number, times, `last`, state, readings and stacks. The
 * sink may stamp the rest on it, and borrows it for the call. The `last` window always comes.
 */
typedef void (*capture_sink)(void *context, Tally__Batch *batch);

struct capture_progress {
	uint64_t kept, lost, dropped;
	uint64_t waits; /* samples of waiting threads, which are in neither `kept` nor `dropped` */
};
