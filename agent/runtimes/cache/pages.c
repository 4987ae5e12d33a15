#include "agent/runtimes/cache/pages.h"

#include "agent/files/memory.h"
#include "tally/base/units.h"

#define PAGE_BYTES 4096
#define SLOT_BITS 7

struct Pages {
	struct page {
		uint64_t address;
		int64_t read_ns;
		pid_t pid;
		bool was_read;
	} slots[1 << SLOT_BITS];
	uint8_t bytes[1 << SLOT_BITS][PAGE_BYTES];
};

Pages *pages_new(void)
{
	return g_new0(Pages, 1);
}

static const uint8_t *find_page(Pages *pages, pid_t pid, int64_t since_ns, uint64_t address)
{
	size_t slot = address / PAGE_BYTES * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
	struct page *page = &pages->slots[slot];

	if (page->address != address || page->pid != pid || page->read_ns <= since_ns) {
		*page = (struct page){ address, tally_monotonic_ns(), pid };
		page->was_read = memory_read(pid, address, pages->bytes[slot], PAGE_BYTES);
	}
	return page->was_read ? pages->bytes[slot] : NULL;
}

bool pages_read(Pages *pages, pid_t pid, int64_t since_ns, uint64_t address, void *buffer,
		size_t size)
{
	if (size > PAGE_BYTES)
		return memory_read(pid, address, buffer, size);
	memset(buffer, 0, size);
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t offset = (address + done) % PAGE_BYTES;
		const uint8_t *page = find_page(pages, pid, since_ns, address + done - offset);

		if (!page)
			return false;
		part = MIN(size - done, PAGE_BYTES - offset);
		memcpy((uint8_t *)buffer + done, page + offset, part);
	}
	return true;
}
