/*
 * The reading end of one CPU's ring. One reader at a time.
 *
 * A ring belongs to a dummy event of the agent's own, and measuring events are redirected to it.
 * So it outlives them: it stays when a thread exits, and while its CPU is offline.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "tally/base/error.h"

/* A record's size is 16 bits. */
#define RING_MAX_RECORD_BYTES 65536

struct ring {
	int fd; /* readable once `wake_bytes` more have been written */
	struct perf_event_mmap_page *page;
	const uint8_t *data;
	size_t size;
	uint64_t head, tail;
};

/* `bytes` is a page times a power of two. False, with errno, on failure. */
bool ring_open(struct ring *ring, int cpu, size_t bytes, size_t wake_bytes);
void ring_close(struct ring *ring);
/* Makes an event of the same CPU write here. */
bool ring_attach(const struct ring *ring, int event_fd);

/* Takes note of what the kernel has written so far. */
void ring_refresh(struct ring *ring);
/* The header of the next such record, or NULL. The rest of the record may wrap. */
const struct perf_event_header *ring_peek(struct ring *ring);
/* The word at `offset` of that record. */
uint64_t ring_word(const struct ring *ring, size_t offset);
/* That record whole: in place or, if it wraps, in `scratch`. Borrowed until ring_consume(). */
const void *ring_record(const struct ring *ring, void *scratch);
/* Gives its space back to the kernel. */
void ring_consume(struct ring *ring);
