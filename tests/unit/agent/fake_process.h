/* One page that stands for the memory of a process. */
#pragma once

#include "agent/files/memory.h"

#define FAKE_PROCESS_BASE 0x100000
#define FAKE_PROCESS_BYTES 0x1000

extern uint8_t fake_process_memory[FAKE_PROCESS_BYTES];

/* A test that names these gets them in place of the real ones. */
bool __wrap_memory_read_ranges(pid_t tid, struct memory_range *ranges, size_t n_ranges);
bool __wrap_memory_read(pid_t tid, uint64_t address, void *buffer, size_t size);

/* Each three bytes are an offset, and the value to put there. */
void fake_process_change(const uint8_t *changes, size_t size);
