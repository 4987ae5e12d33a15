/*
 * The rings that one thread waits on: one for each event and CPU, so that a ring says whose its
 * records and its losses are. One thread may add rings while another reads them.
 */
#pragma once

#include "agent/perf/ring.h"

struct event_ring {
	struct ring ring;
	unsigned event;
	int cpu;
};

typedef struct Rings Rings;

/*
 * With `prompt`, each record wakes the reader. Otherwise a ring does by the time it is half full.
 */
Rings *rings_new(unsigned capacity, bool prompt, GError **error);
void rings_free(Rings *rings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rings, rings_free)

/*
 * Makes `event_fd` write to the ring of that event and CPU, which is made first if need be. Fails
 * with TALLY_ERROR_TOO_LARGE if no more memory may be locked.
 */
bool rings_attach(Rings *rings, unsigned event, int cpu, size_t bytes, int event_fd,
		  GError **error);

unsigned rings_count(const Rings *rings);
struct event_ring *rings_at(Rings *rings, unsigned index);
size_t rings_bytes(const Rings *rings);

/* Makes rings_wait() return true each time that `fd` gets something to read. */
void rings_watch(Rings *rings, int fd);
/* Waits for a ring, for rings_wake() or for the watched descriptor. -1 is for ever. */
bool rings_wait(Rings *rings, int64_t timeout_ns);
/* The same, but no ring ends the wait. */
bool rings_rest(Rings *rings, int64_t timeout_ns);
/* From any thread. */
void rings_wake(Rings *rings);
