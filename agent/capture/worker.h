/* The thread that has a source fill a window, and gives each finished batch to the sink. */
#pragma once

#include "agent/capture/source.h"
#include "agent/capture/spec.h"

typedef struct Worker Worker;

/* Borrows its arguments until it is freed. `source` must have added its events to `window`. */
Worker *worker_start(struct source *source, Window *window, capture_sink sink, void *context);
/* Waits until the sink has had the last window. */
void worker_join(Worker *worker);
void worker_free(Worker *worker);

/* From any thread. */
struct capture_progress worker_progress(Worker *worker);
