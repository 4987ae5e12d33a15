/* The thread that turns queued records into batches, and gives them to the sink. */
#pragma once

#include "agent/capture/drain.h"

typedef struct Worker Worker;

/* What the worker borrows until it is freed. */
struct worker_parts {
	const Plan *plan;
	const Scope *scope;
	Counters *counters;
	Queue *queue;
	Drain *drain;
	/* These two are NULL where nothing is sampled. */
	Resolver *resolver;
	Tasks *tasks;
	const struct label_options *labels; /* read only by worker_start() */
	capture_sink sink;
	void *context;
};

Worker *worker_start(const struct worker_parts *parts);
/* Waits until the sink has had the last window. */
void worker_join(Worker *worker);
void worker_free(Worker *worker);

/* From any thread. */
struct capture_progress worker_progress(Worker *worker);
