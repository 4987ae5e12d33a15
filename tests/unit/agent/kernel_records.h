/* Writes records and rings as the kernel does, for the tests of what reads them. */
#pragma once

#include "agent/perf/ring.h"

/* A record under construction, in words. */
struct draft {
	uint64_t words[RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
	size_t n_words;
};

void draft_begin(struct draft *draft, uint32_t type, uint16_t misc);
void draft_word(struct draft *draft, uint64_t word);
void draft_pair(struct draft *draft, uint32_t first, uint32_t second);
/* Padded with zeros to a whole word. */
void draft_bytes(struct draft *draft, const void *bytes, size_t size);
/* Sets the size in its header, and returns that. */
size_t draft_end(struct draft *draft);

/* A ring in ordinary memory, which ring_close() releases. Its first record goes at `start`. */
void fake_ring_open(struct ring *ring, size_t bytes, uint64_t start);
/* False if there is no room, as when the kernel loses a record. */
bool fake_ring_write(struct ring *ring, const void *record, size_t size);
