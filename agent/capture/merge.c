#include "agent/capture/merge.h"

#include "agent/capture/sampling.h"

/* A ring, under the time of its next record. */
struct head {
	uint64_t time_ns;
	unsigned ring;
};

struct Merge {
	Rings *rings;
	const struct perf_row *events;
	Queue *queue;
	unsigned n_rings, n_heads;
	struct head *heap;
	/* For each ring, so that shedding cannot fall into step with the order of the CPUs. */
	double *credit;
	bool saw_work;
	uint64_t scratch[RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
};

Merge *merge_new(Rings *rings, const struct perf_row *events, Queue *queue)
{
	Merge *merge = g_new0(Merge, 1);

	merge->rings = rings;
	merge->events = events;
	merge->queue = queue;
	return merge;
}

void merge_free(Merge *merge)
{
	if (!merge)
		return;
	g_free(merge->heap);
	g_free(merge->credit);
	g_free(merge);
}

static void sift_down(Merge *merge, unsigned at)
{
	struct head *heap = merge->heap, moved = heap[at];

	for (unsigned child; (child = 2 * at + 1) < merge->n_heads; at = child) {
		if (child + 1 < merge->n_heads && heap[child + 1].time_ns < heap[child].time_ns)
			child++;
		if (moved.time_ns <= heap[child].time_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

/* False if the ring has no record up to `limit_ns`. */
static bool peek_time(Merge *merge, struct head *head, uint64_t limit_ns)
{
	struct event_ring *source = rings_at(merge->rings, head->ring);
	const struct perf_event_header *header = ring_peek(&source->ring);

	if (!header)
		return false;
	head->time_ns = ring_word(&source->ring,
				  sampling_time_offset(&merge->events[source->event].attr, header));
	return head->time_ns <= limit_ns;
}

static void build_heap(Merge *merge, uint64_t limit_ns)
{
	unsigned n_rings = rings_count(merge->rings);

	if (n_rings > merge->n_rings) {
		merge->heap = g_renew(struct head, merge->heap, n_rings);
		g_free(merge->credit);
		merge->credit = g_new0(double, n_rings);
		merge->n_rings = n_rings;
	}
	merge->n_heads = 0;
	for (unsigned i = 0; i < n_rings; i++) {
		merge->heap[merge->n_heads].ring = i;
		ring_refresh(&rings_at(merge->rings, i)->ring);
		merge->n_heads += peek_time(merge, &merge->heap[merge->n_heads], limit_ns);
	}
	for (unsigned i = merge->n_heads / 2; i--;)
		sift_down(merge, i);
}

static bool move_record(Merge *merge, unsigned index, double share)
{
	struct event_ring *source = rings_at(merge->rings, index);
	const struct perf_event_header *header = ring_record(&source->ring, merge->scratch);
	struct item item = { .kind = ITEM_RECORD, .event = source->event };
	double credit = merge->credit[index];

	/* The ledger shows a record that cannot be read as unexplained. */
	if (record_parse(&merge->events[source->event].attr, header, header->size, &item.record)) {
		item.record.cpu = source->cpu;
		merge->saw_work |= item.record.pid || (item.record.type == PERF_RECORD_SAMPLE &&
						       item.record.sample.stack_bytes);
		if (item.record.type == PERF_RECORD_SAMPLE && (credit += share) >= 1) {
			credit--;
		} else if (item.record.type == PERF_RECORD_SAMPLE) {
			item.kind = ITEM_SHED;
			item.record.sample.stack_bytes = 0;
		}
		if (!queue_push(merge->queue, &item))
			return false;
	}
	merge->credit[index] = credit;
	ring_consume(&source->ring);
	return true;
}

bool merge_until(Merge *merge, uint64_t limit_ns, double share)
{
	merge->saw_work = false;
	build_heap(merge, limit_ns);
	while (merge->n_heads) {
		if (!move_record(merge, merge->heap[0].ring, share))
			return false;
		if (!peek_time(merge, &merge->heap[0], limit_ns))
			merge->heap[0] = merge->heap[--merge->n_heads];
		sift_down(merge, 0);
	}
	return true;
}

bool merge_saw_work(const Merge *merge)
{
	return merge->saw_work;
}
