/* Bytes that stand for a process's memory, for the readers that BPF and the agent share. */
#pragma once

#include <glib.h>
#include <string.h>

#include "agent/bpf/target_memory.h"

/* An address is an offset in these bytes. */
struct fake_memory {
	const uint8_t *bytes;
	size_t size;
};

OBJECTS_INLINE bool read_target(void *memory, void *buffer, uint64_t size, uint64_t room,
				uint64_t address)
{
	const struct fake_memory *fake = memory;

	size = MIN(size, room);
	memset(buffer, 0, size);
	if (!address || address > fake->size || size > fake->size - address)
		return false;
	memcpy(buffer, fake->bytes + address, size);
	return true;
}

static inline void put(uint8_t *memory, size_t address, uint64_t word)
{
	memcpy(memory + address, &word, sizeof(word));
}
