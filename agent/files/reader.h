/*
 * Runs system calls that may never return, and gives up on them at a deadline. Any thread.
 *
 * A call on a hung FUSE or NFS file cannot always be interrupted, even by SIGKILL, and a process
 * cannot exit while one of its threads is in such a call. Closing the file can hang too. So these
 * calls are made by reader threads in a child process, `tally-files`. A reader that misses the
 * deadline is left behind. Until it returns, every job that needs the file system or the /proc
 * entry on which it is stuck is refused at once, and all other jobs go on.
 *
 * Only agent/files writes jobs. The rest of the agent uses file.h and proc.h.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "tally/base/units.h"

#define READER_MAX_REQUEST_BYTES (8 * KIB)
#define READER_MAX_REPLY_BYTES (64 * KIB)

enum read_result {
	READ_OK,
	READ_FAILED,	/* the kernel answered with an error */
	READ_ABANDONED, /* there was no answer in time, so it is worth asking again later */
};

struct reader_reply {
	void *bytes;
	size_t size;	  /* the room on the way in, and what was written on the way out */
	int fd;		  /* a descriptor for the agent, or -1 */
	unsigned process; /* which reader process answered: see reader_process_number() */
};

/*
 * Runs in the reader process, which is a fork: it may use the C library, but none of the agent's
 * data and nothing of GLib's that locks. It calls job.h before each system call that can block.
 */
typedef bool (*reader_job)(const void *request, struct reader_reply *reply);

struct reader_call {
	reader_job job;
	const void *request;
	size_t request_size;
	const char *path; /* for the log */
	unsigned process; /* if not 0, the request holds a descriptor of that reader process */
};

enum read_result reader_run(const struct reader_call *call, struct reader_reply *reply);

/* Starts the process now, when a fork is cheap. Otherwise the first job does. */
void reader_start(void);
/* Changes if the process is killed and replaced, which loses the descriptors that it held. */
unsigned reader_process_number(void);
/* Waits far longer for each job from now on, for work that has no samples to keep up with. */
void reader_be_patient(void);
/* Refuses every job that starts after `wait_ns` from now, so that the agent can end on time. */
void reader_stop_after(int64_t wait_ns);

struct reader_totals {
	uint64_t abandoned; /* jobs that missed the deadline, or were refused because of one */
	unsigned stuck;	    /* readers that have not returned yet */
	int64_t cpu_ns;
};

struct reader_totals reader_totals(void);
/* Its first field, without a system call. */
uint64_t reader_abandoned(void);
