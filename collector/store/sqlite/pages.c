#include "collector/store/sqlite/pages.h"

#include <sys/mman.h>

#include "tally/base/units.h"

#define HUGE_PAGE_BYTES (2 * MIB)

void *pages_new0(size_t length, size_t size)
{
	char *array = g_malloc0_n(length, size);
	size_t bytes = length * size, lead = -(uintptr_t)array % HUGE_PAGE_BYTES;

	if (bytes >= lead + HUGE_PAGE_BYTES)
		madvise(array + lead, (bytes - lead) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
			MADV_HUGEPAGE);
	return array;
}
