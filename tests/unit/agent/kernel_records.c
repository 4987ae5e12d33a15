#include "tests/unit/agent/kernel_records.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

void draft_begin(struct draft *draft, uint32_t type, uint16_t misc)
{
	draft->n_words = 0;
	draft_pair(draft, type, misc);
}

void draft_word(struct draft *draft, uint64_t word)
{
	draft->words[draft->n_words++] = word;
}

void draft_pair(struct draft *draft, uint32_t first, uint32_t second)
{
	draft_word(draft, first | (uint64_t)second << 32);
}

void draft_bytes(struct draft *draft, const void *bytes, size_t size)
{
	draft->words[draft->n_words + size / 8] = 0;
	memcpy(&draft->words[draft->n_words], bytes, size);
	draft->n_words += (size + 7) / 8;
}

size_t draft_end(struct draft *draft)
{
	size_t size = draft->n_words * sizeof(uint64_t);

	draft->words[0] |= (uint64_t)size << 48;
	return size;
}

void fake_ring_open(struct ring *ring, size_t bytes, uint64_t start)
{
	uint8_t *map = mmap(NULL, getpagesize() + bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	g_assert(map != MAP_FAILED);
	*ring = (struct ring){ .fd = eventfd(0, EFD_CLOEXEC),
			       .page = (struct perf_event_mmap_page *)map,
			       .data = map + getpagesize(),
			       .size = bytes,
			       .head = start,
			       .tail = start };
	ring->page->data_head = ring->page->data_tail = start;
}

bool fake_ring_write(struct ring *ring, const void *record, size_t size)
{
	uint64_t head = ring->page->data_head;
	uint64_t tail = __atomic_load_n(&ring->page->data_tail, __ATOMIC_ACQUIRE);
	size_t offset = head % ring->size, first = MIN(size, ring->size - offset);

	if (head - tail + size >= ring->size)
		return false;
	memcpy((uint8_t *)ring->data + offset, record, first);
	memcpy((uint8_t *)ring->data, (const uint8_t *)record + first, size - first);
	__atomic_store_n(&ring->page->data_head, head + size, __ATOMIC_RELEASE);
	return true;
}
