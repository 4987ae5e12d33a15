/*
 * Reads interpreters' frames at the instant of a sample, with a BPF program on the sampled events.
 * Those frames lie on the heap, and are gone by the time that the worker sees the sample.
 *
 * The program is loaded when the first target is followed. It writes to a buffer of its own, so
 * samples' rings hold nothing new, and their counts of losses stay exact. Each capture has its own.
 */
#pragma once

#include "agent/bpf/protocol.h"
#include "agent/perf/record.h"

typedef struct Walkers Walkers;

struct walkers_options {
	const void *object; /* the compiled program; borrowed */
	size_t object_bytes, buffer_bytes;
	/* Gets each note, on the worker's thread. */
	void (*take_note)(void *context, const struct note_header *note, size_t size);
	void *context;
};

Walkers *walkers_new(const struct walkers_options *options);
void walkers_free(Walkers *walkers);

/* These are for any thread. */

/* Borrows a sampled event's descriptor until it is removed. Add it before its task can fork. */
void walkers_add_event(Walkers *walkers, int fd, const struct perf_event_attr *attr);
void walkers_remove_event(Walkers *walkers, int fd);
/* Loads the program if that has not been tried. The error says why the kernel refuses it. */
bool walkers_load(Walkers *walkers, GError **error);
/* Loads it likewise, and lends it to a program that is to share its maps. NULL if it is refused. */
struct BpfProgram *walkers_program(Walkers *walkers);
/*
 * Has the process's frames walked from now on, unless what is known of it is later than `time_ns`.
 * Without `replaces`, an earlier target stays. False if the program is refused.
 */
bool walkers_follow(Walkers *walkers, uint32_t pid, uint64_t time_ns,
		    const struct walk_target *target, bool replaces);
/* Passes targets on at a fork, and ends them at an exec or an exit. Call it as soon as can be. */
void walkers_apply(Walkers *walkers, const struct record *record);

/* These belong to the worker, and take times in order. */

/* The walk that was made with the sample, borrowed until the next call; or NULL. */
const struct walk_message *walkers_find(Walkers *walkers, const struct record *sample);
/* No sample from before `time_ns` will be asked about. This makes room in the buffer. */
void walkers_pass_time(Walkers *walkers, uint64_t time_ns);
/* Has the note sent again when it is next needed. */
void walkers_forget_note(Walkers *walkers, uint64_t key);
