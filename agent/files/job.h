/*
 * The inside of the reader process. Before each call that can block, a job names the resource that
 * it would wait for: a file system, a name in a directory, or an entry of /proc. It is refused if
 * an abandoned reader is stuck on that resource, or if the resource has been too slow of late.
 */
#pragma once

#include "agent/files/channel.h"

/*
 * Every /proc/PID/cgroup waits for this one lock. It is never refused for being slow: a host that
 * keeps moving tasks is where it is needed most, and its callers limit their own waits.
 */
#define JOB_CGROUP_LOCK UINT64_MAX

/* The resource of a file system is its device number. This makes one for anything else. */
uint64_t job_resource(uint64_t owner, const char *name);
/* False if it is refused. A job that then fails counts as abandoned. */
bool job_wait_for(uint64_t resource);
/* The same for the file system of an open file, whose device number it gives. */
bool job_wait_for_device(int fd, uint64_t *device);

/* Closes a descriptor that was opened for reading: now, or when its resource answers again. */
void job_close(int fd, uint64_t resource);
/* Leaves `fd` open for later jobs, unless the reply comes too late for the agent to learn of it. */
void job_keep(int fd, uint64_t resource);

/* The reader process. It starts a thread for each socket that `control` brings, until that ends. */
G_NORETURN void job_serve(int control, struct reader_memory *memory);
