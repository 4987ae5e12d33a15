#include "agent/capture/queue.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tally/base/units.h"

/* A half keeps the pages that its latest fill used, and this much more. */
#define SPARE_BYTES MIB

struct half {
	uint8_t *bytes;
	size_t used, touched;
};

struct Queue {
	GMutex lock;
	GCond filled;
	size_t half_bytes;
	struct half filling, taken;
	size_t read;
	bool refused;
};

static uint8_t *allocate_pages(size_t bytes)
{
	void *pages;

	if (posix_memalign(&pages, getpagesize(), bytes) != 0)
		g_error("cannot allocate %zu bytes", bytes);
	return pages;
}

Queue *queue_new(size_t half_bytes)
{
	Queue *queue = g_new0(Queue, 1);

	g_mutex_init(&queue->lock);
	g_cond_init(&queue->filled);
	queue->half_bytes = half_bytes;
	queue->filling.bytes = allocate_pages(half_bytes);
	queue->taken.bytes = allocate_pages(half_bytes);
	/* One huge page would make a short backlog cost 2 MiB. */
	madvise(queue->filling.bytes, half_bytes, MADV_NOHUGEPAGE);
	madvise(queue->taken.bytes, half_bytes, MADV_NOHUGEPAGE);
	return queue;
}

void queue_free(Queue *queue)
{
	if (!queue)
		return;
	free(queue->filling.bytes);
	free(queue->taken.bytes);
	g_cond_clear(&queue->filled);
	g_mutex_clear(&queue->lock);
	g_free(queue);
}

void queue_begin(Queue *queue)
{
	g_mutex_lock(&queue->lock);
}

void queue_end(Queue *queue)
{
	bool any = queue->filling.used;

	g_mutex_unlock(&queue->lock);
	if (any)
		g_cond_signal(&queue->filled);
}

static size_t padded(size_t size)
{
	return (size + 7) / 8 * 8;
}

static const void *append(uint8_t **end, const void *bytes, size_t size)
{
	uint8_t *copy = *end;

	if (!bytes)
		return NULL;
	memcpy(copy, bytes, size);
	*end += padded(size);
	return copy;
}

/* The sizes of what an item points to. */
struct payload {
	size_t chain, regs, read, stack;
};

static struct payload payload_of(const struct item *item)
{
	const struct record_sample *sample = &item->record.sample;

	if (item->record.type != PERF_RECORD_SAMPLE)
		return (struct payload){ 0 };
	return (struct payload){ sample->chain_length * sizeof(uint64_t),
				 __builtin_popcountll(sample->regs_mask) * sizeof(uint64_t),
				 sample->read_words * sizeof(uint64_t), sample->stack_bytes };
}

static size_t size_with(struct payload payload)
{
	return sizeof(struct item) + payload.chain + payload.regs + payload.read +
	       padded(payload.stack);
}

bool queue_has_room(Queue *queue, const struct item *item)
{
	bool has_room = size_with(payload_of(item)) <= queue->half_bytes - queue->filling.used;

	queue->refused |= !has_room;
	return has_room;
}

bool queue_push(Queue *queue, const struct item *item)
{
	const struct record_sample *sample = &item->record.sample;
	struct payload payload = payload_of(item);
	size_t size = size_with(payload);

	if (!queue_has_room(queue, item))
		return false;

	struct item *copy = (struct item *)(queue->filling.bytes + queue->filling.used);
	uint8_t *end = (uint8_t *)(copy + 1);

	*copy = *item;
	copy->size = size;
	queue->filling.used += size;
	if (item->record.type == PERF_RECORD_SAMPLE) {
		copy->record.sample.chain = append(&end, sample->chain, payload.chain);
		copy->record.sample.regs = append(&end, sample->regs, payload.regs);
		copy->record.sample.read = append(&end, sample->read, payload.read);
		copy->record.sample.stack = append(&end, sample->stack, payload.stack);
	}
	return true;
}

/* Gives back the memory of a backlog that has cleared. */
static void empty(struct half *half)
{
	size_t kept = (half->used / SPARE_BYTES + 2) * SPARE_BYTES;

	half->touched = MAX(half->touched, half->used);
	if (half->touched > kept) {
		madvise(half->bytes + kept, half->touched - kept, MADV_DONTNEED);
		half->touched = kept;
	}
	half->used = 0;
}

bool queue_take(Queue *queue)
{
	empty(&queue->taken);
	queue->read = 0;

	struct half emptied = queue->taken;

	g_mutex_lock(&queue->lock);
	while (!queue->filling.used)
		g_cond_wait(&queue->filled, &queue->lock);

	bool refused = queue->refused;

	queue->taken = queue->filling;
	queue->filling = emptied;
	queue->refused = false;
	g_mutex_unlock(&queue->lock);
	return refused;
}

const struct item *queue_next(Queue *queue)
{
	const struct item *item = (const struct item *)(queue->taken.bytes + queue->read);

	if (queue->read == queue->taken.used)
		return NULL;
	queue->read += item->size;
	return item;
}
