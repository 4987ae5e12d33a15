#include "agent/capture/merge.h"

#include "agent/capture/perf_source.h"
#include "agent/capture/sampling.h"
#include "agent/capture/thinning.h"

/* A ring, under the time of its next record. */
struct head {
	uint64_t time_ns;
	unsigned ring;
};

/* The latest change of a dithered clock's period. */
struct period_change {
	uint64_t before_ns, after_ns, from_ns;
};

struct Merge {
	Rings *rings;
	const struct perf_row *events;
	Queue *queue;
	unsigned n_rings, n_heads;
	struct head *heap;
	struct period_change *changes; /* for each event */
	struct thinning *thinnings;    /* for each ring */
	GRand *dice;
	bool saw_work;
	uint64_t scratch[RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
};

Merge *merge_new(Rings *rings, const struct perf_row *events, unsigned n_events, Queue *queue)
{
	Merge *merge = g_new0(Merge, 1);

	merge->rings = rings;
	merge->events = events;
	merge->queue = queue;
	merge->dice = g_rand_new_with_seed(g_random_int());
	merge->changes = g_new0(struct period_change, n_events);
	for (unsigned i = 0; i < n_events; i++)
		merge->changes[i].after_ns = events[i].attr.sample_period;
	return merge;
}

void merge_free(Merge *merge)
{
	if (!merge)
		return;
	g_free(merge->heap);
	g_free(merge->changes);
	g_free(merge->thinnings);
	g_rand_free(merge->dice);
	g_free(merge);
}

void merge_set_period(Merge *merge, unsigned event, uint64_t period_ns, uint64_t from_ns)
{
	struct period_change *change = &merge->changes[event];

	*change = (struct period_change){ change->after_ns, period_ns, from_ns };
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
		g_free(merge->thinnings);
		merge->thinnings = g_new0(struct thinning, n_rings);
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

/*
 * After a change of period the kernel goes on reporting the one that the clock was opened with, or
 * a multiple of it where the timer was late. So that is taken as a number of periods. A task
 * that inherited the clock keeps the period that it got then, and reports that one.
 */
static void correct_period(const Merge *merge, struct item *item)
{
	const struct period_change *change = &merge->changes[item->event];
	const struct perf_event_attr *attr = &merge->events[item->event].attr;
	uint64_t *weight = &item->record.sample.period, opened_ns = attr->sample_period;
	uint64_t periods = MAX((*weight + opened_ns / 2) / opened_ns, 1);

	if (attr->inherit && *weight % opened_ns) {
		item->period_ns = *weight / periods;
		return;
	}
	item->period_ns =
		item->record.time_ns < change->from_ns ? change->before_ns : change->after_ns;
	if (*weight % item->period_ns)
		*weight = periods * item->period_ns;
}

/* Excluded samples cost next to nothing, and thinning them would only add noise to the others. */
static void thin(Merge *merge, struct thinning *thinning, struct item *item, double share)
{
	if (share >= 1 || perf_source_excludes(&merge->events[item->event], &item->record))
		return;
	item->chance = share;
	if (thinning_keeps(thinning, share, merge->dice))
		return;
	item->kind = ITEM_SHED;
	item->record.sample.stack_bytes = 0;
}

static bool move_record(Merge *merge, unsigned index, double share)
{
	struct event_ring *source = rings_at(merge->rings, index);
	const struct perf_row *event = &merge->events[source->event];
	const struct perf_event_header *header = ring_record(&source->ring, merge->scratch);
	struct item item = { .kind = ITEM_RECORD, .event = source->event };

	/* The ledger shows a record that cannot be read as unexplained. */
	if (record_parse(&event->attr, header, header->size, &item.record)) {
		bool is_sample = item.record.type == PERF_RECORD_SAMPLE;

		item.record.cpu = source->cpu;
		merge->saw_work |= item.record.pid || (is_sample && item.record.sample.stack_bytes);
		/*
		 * Asked before thinning, which would otherwise shed whatever found the queue full.
		 */
		if (!queue_has_room(merge->queue, &item))
			return false;
		if (is_sample && event->nominal_ns)
			correct_period(merge, &item);
		if (is_sample)
			thin(merge, &merge->thinnings[index], &item, share);
		queue_push(merge->queue, &item);
	}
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
