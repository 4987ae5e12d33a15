/*
 * A sampled process's memory, for code that both the BPF program and the agent compile. Each
 * defines read_target() in its own way. Nothing that it gives is trusted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OBJECTS_INLINE static inline __attribute__((always_inline))
#define BLOCK_BYTES 256

/*
 * Whose memory it is. At a sample that is the current task's, and the handle is a number that
 * nothing uses, since the verifier allows no pointer among a global function's arguments.
 */
#if defined(__bpf__) && !defined(WALKS_OTHER_TASKS)
typedef uint64_t target_memory;
#else
typedef void *target_memory;
#endif

/* Reads `size` bytes, but at most `room`. On failure the buffer has zeros. */
OBJECTS_INLINE bool read_target(target_memory memory, void *buffer, uint64_t size, uint64_t room,
				uint64_t address);

/* 0 if it cannot be read. */
OBJECTS_INLINE uint64_t read_integer(target_memory memory, uint64_t address, uint64_t size)
{
	uint64_t value = 0;

	read_target(memory, &value, size, sizeof(value), address);
	return value;
}

OBJECTS_INLINE uint64_t read_word(target_memory memory, uint64_t address)
{
	return read_integer(memory, address, sizeof(uint64_t));
}

OBJECTS_INLINE uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

/* The start of an object. Each read has a cost of its own, so several fields are read at once. */
struct block {
	uint64_t words[BLOCK_BYTES / 8];
};

OBJECTS_INLINE bool read_block(target_memory memory, struct block *block, uint64_t address,
			       uint64_t size)
{
	return read_target(memory, block->words, size, BLOCK_BYTES, address);
}

/* The caller casts a field that is narrower than a word. */
OBJECTS_INLINE uint64_t field(const struct block *block, uint64_t offset)
{
	return block->words[offset % BLOCK_BYTES / 8] >> offset % 8 * 8;
}
