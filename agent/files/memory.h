/*
 * Another process's memory, read with a deadline: a page of it may lie in a file that hangs. This
 * takes the right to ptrace the process, but neither stops nor changes it. Any thread.
 */
#pragma once

#include <sys/types.h>

#include "agent/files/reader.h"

#define MEMORY_MAX_RANGES 256
/* Of all the ranges of one call together. */
#define MEMORY_MAX_BYTES (READER_MAX_REPLY_BYTES - MEMORY_MAX_RANGES)

struct memory_range {
	uint64_t address;
	size_t size;
	void *buffer;  /* zeros unless it was read */
	bool was_read; /* all of it */
};

/* Reads all the ranges in one job. `tid` is any live thread. True if every one was read. */
bool memory_read_ranges(pid_t tid, struct memory_range *ranges, size_t n_ranges);
bool memory_read(pid_t tid, uint64_t address, void *buffer, size_t size);
