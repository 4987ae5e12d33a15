/* For the agent's own use of target_memory.h. Its `memory` points to a thread's ID. */
#pragma once

#include "agent/bpf/target_memory.h"
#include "agent/files/memory.h"

OBJECTS_INLINE bool read_target(target_memory memory, void *buffer, uint64_t size, uint64_t room,
				uint64_t address)
{
	return memory_read(*(pid_t *)memory, address, buffer, MIN(size, room));
}
