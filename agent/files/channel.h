/* What the agent and its reader process share: a socket and a slot for each reader thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "agent/files/reader.h"

#define MAX_READERS 128

enum slot_state {
	SLOT_FREE,
	SLOT_IN_USE,
	SLOT_ABANDONED, /* set by the agent; the reader frees the slot when it returns */
};

struct reader_slot {
	atomic_int state;
	atomic_int tid;
	_Atomic uint64_t resource; /* what the reader may be waiting for; see job.h */
};

/* Mapped by both processes. */
struct reader_memory {
	pthread_mutex_t alive; /* robust, and held by the reader process for as long as it lives */
	struct reader_slot slots[MAX_READERS];
};

struct request_header {
	reader_job job;
	size_t reply_room;
	bool patient;
};

/* One message, made of two parts and a descriptor unless `fd` is -1. It never waits. */
bool channel_send(int socket, struct iovec header, struct iovec body, int fd);
/* Returns the size of the body, or -1 if there is no message. `flags` are those of recvmsg(). */
ssize_t channel_receive(int socket, struct iovec header, struct iovec body, int *fd, int flags);
