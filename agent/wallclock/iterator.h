/*
 * Looks at threads without stopping them, through a BPF task iterator. A look visits every thread
 * of the scope once, and gives its state. It also gives the stack of a waiting thread, unless that
 * thread has not run since its stack was last given.
 */
#pragma once

#include "agent/bpf/walkers.h"
#include "agent/wallclock/protocol.h"

typedef struct Iterator Iterator;

/* `walkers` is NULL, or tells which processes' language frames to read. It is not kept. */
Iterator *iterator_load(const struct look_settings *settings, Walkers *walkers, GError **error);
void iterator_free(Iterator *iterator);

/* These two are for any thread. */

/* Adds to the scope a process or thread that had this ID at that time. */
void iterator_add_member(Iterator *iterator, uint32_t id, uint64_t time_ns);
/* Has the next look give the thread's stack, whether or not it has run. */
void iterator_forget_stack(Iterator *iterator, uint32_t tid);

/* Gets some sightings, one after another in memory. Returning false ends the look. */
typedef bool (*iterator_sink)(void *context, const void *sightings, size_t size);

/*
 * Makes one look. False if that did not reach its end. It can wait without limit, if a thread's
 * memory is locked or lies in a file that hangs. One thread at a time.
 */
bool iterator_look(Iterator *iterator, iterator_sink sink, void *context);
