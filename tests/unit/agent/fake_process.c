#include "tests/unit/agent/fake_process.h"

uint8_t fake_process_memory[FAKE_PROCESS_BYTES];

bool __wrap_memory_read_ranges(pid_t tid, struct memory_range *ranges, size_t n_ranges)
{
	size_t total = 0;
	bool all = true;

	for (struct memory_range *range = ranges; range < ranges + n_ranges; range++) {
		uint64_t at = range->address - FAKE_PROCESS_BASE;

		total += range->size;
		range->was_read = !range->size || (at < FAKE_PROCESS_BYTES &&
						   range->size <= FAKE_PROCESS_BYTES - at);
		all &= range->was_read;
		memset(range->buffer, 0, range->size);
		if (range->was_read && range->size)
			memcpy(range->buffer, fake_process_memory + at, range->size);
	}
	g_assert(n_ranges <= MEMORY_MAX_RANGES && total <= MEMORY_MAX_BYTES);
	return all;
}

bool __wrap_memory_read(pid_t tid, uint64_t address, void *buffer, size_t size)
{
	return __wrap_memory_read_ranges(tid, &(struct memory_range){ address, size, buffer }, 1);
}

void fake_process_change(const uint8_t *changes, size_t size)
{
	for (size_t i = 0; i + 3 <= size; i += 3)
		fake_process_memory[(changes[i] << 8 | changes[i + 1]) % FAKE_PROCESS_BYTES] =
			changes[i + 2];
}
