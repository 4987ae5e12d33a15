/* Moves records from the sample rings to the queue, in order of time. Drain thread only. */
#pragma once

#include "agent/capture/perf_row.h"
#include "agent/capture/queue.h"
#include "agent/capture/rings.h"

typedef struct Merge Merge;

/* Borrows its arguments. `events` says how to read the ring of each. */
Merge *merge_new(Rings *rings, const struct perf_row *events, unsigned n_events, Queue *queue);
void merge_free(Merge *merge);

/*
 * Says that a dithered clock's samples have this period from `from_ns` on. All records from before
 * the previous change must have been moved.
 */
void merge_set_period(Merge *merge, unsigned event, uint64_t period_ns, uint64_t from_ns);

/*
 * Moves every record up to `limit_ns`, and sheds all but `share` of the samples. False if the queue
 * filled first. The rest then stays in the rings, where the kernel counts whatever is lost.
 * Call it between queue_begin() and queue_end().
 */
bool merge_until(Merge *merge, uint64_t limit_ns, double share);
/* Whether the latest call moved a record of any task but the idle one. */
bool merge_saw_work(const Merge *merge);
