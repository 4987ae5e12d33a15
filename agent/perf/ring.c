#include "agent/perf/ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/perf/descriptor.h"

bool ring_open(struct ring *ring, int cpu, size_t bytes, size_t wake_bytes)
{
	struct perf_event_attr attr = descriptor_dummy();

	attr.watermark = 1;
	attr.wakeup_watermark = wake_bytes;
	*ring = (struct ring){ .size = bytes };
	ring->fd = descriptor_open(&attr, (struct place){ .pid = getpid(), .cpu = cpu }, -1);
	if (ring->fd < 0)
		return false;

	void *map =
		mmap(NULL, getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);

	if (map == MAP_FAILED) {
		descriptor_close(&ring->fd);
		return false;
	}
	ring->page = map;
	ring->data = (const uint8_t *)map + getpagesize();
	return true;
}

void ring_close(struct ring *ring)
{
	if (!ring->page)
		return;
	munmap(g_steal_pointer(&ring->page), getpagesize() + ring->size);
	descriptor_close(&ring->fd);
}

bool ring_attach(const struct ring *ring, int event_fd)
{
	return ioctl(event_fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0;
}

void ring_refresh(struct ring *ring)
{
	/* Acquire: the records must be visible before the head that covers them. */
	ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

/* Records are aligned to 8 bytes, so neither a header nor a word ever wraps. */
static const void *address_of(const struct ring *ring, size_t offset)
{
	return ring->data + ((ring->tail + offset) & (ring->size - 1));
}

static void set_tail(struct ring *ring, uint64_t tail)
{
	ring->tail = tail;
	/* Release: our reads must finish before the kernel may reuse the space. */
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
}

const struct perf_event_header *ring_peek(struct ring *ring)
{
	const struct perf_event_header *header = address_of(ring, 0);

	if (ring->tail == ring->head)
		return NULL;
	if (header->size && header->size % 8 == 0 && header->size <= ring->head - ring->tail) {
		/* Its last word says how much of a stack is real, and is pages away. */
		__builtin_prefetch(address_of(ring, header->size - sizeof(uint64_t)));
		return header;
	}
	/* No later record can be found. The ledger shows what is skipped as unexplained. */
	set_tail(ring, ring->head);
	return NULL;
}

uint64_t ring_word(const struct ring *ring, size_t offset)
{
	return *(const uint64_t *)address_of(ring, offset);
}

const void *ring_record(const struct ring *ring, void *scratch)
{
	const struct perf_event_header *header = address_of(ring, 0);
	size_t before_end = ring->data + ring->size - (const uint8_t *)header;

	if (header->size <= before_end)
		return header;
	memcpy(scratch, header, before_end);
	memcpy((uint8_t *)scratch + before_end, ring->data, header->size - before_end);
	return scratch;
}

void ring_consume(struct ring *ring)
{
	const struct perf_event_header *header = address_of(ring, 0);

	set_tail(ring, ring->tail + header->size);
}
