/* The BPF program of walkers.h, loaded into the kernel. One thread at a time. */
#pragma once

#include <linux/perf_event.h>

#include "tally/base/error.h"

struct bpf_object;

/* Adjusts an object before it is loaded. Returns 0, or a negative errno. */
typedef int (*program_configure)(struct bpf_object *object, void *context);

/* Loads any object that includes walker.bpf.h. NULL, with errno, if the kernel refuses it. */
struct bpf_object *program_load_object(const void *bytes, size_t size, program_configure configure,
				       void *context);

/* The kernel wants another type of program for each of these kinds of event. */
enum event_kind { EVENT_OVERFLOW, EVENT_TRACEPOINT, EVENT_PROBE, EVENT_KINDS };

typedef struct BpfProgram {
	struct bpf_object *object;
	int entry_fds[EVENT_KINDS]; /* -1 for one that was not loaded */
	int targets_fd, messages_fd, sent_notes_fd;
} BpfProgram;

/* Without `for_tracing`, it can be attached only to counters that overflow. */
BpfProgram *program_load(const void *bytes, size_t object_bytes, size_t buffer_bytes,
			 bool for_tracing, GError **error);
void program_free(BpfProgram *program);

/*
 * A stand-in of a few instructions, which does nothing until the program is put behind it. A task's
 * children inherit only what was attached when they forked, which may be before any interpreter
 * ran.
 */
struct relay {
	int fd, slots_fd; /* -1 while it is closed */
};

bool relay_open(struct relay *relay);
bool relay_point_to(const struct relay *relay, const BpfProgram *program);
void relay_close(struct relay *relay);
