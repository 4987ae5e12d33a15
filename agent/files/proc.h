/* Other processes' entries in /proc, read with a deadline. Any thread. */
#pragma once

#include <sys/types.h>

#include "agent/files/reader.h"

/* This never waits. Short-lived processes are often gone, and then no reader need be woken. */
bool proc_exists(pid_t pid);
/*
 * The pid_t of each thread. This never waits either: the kernel lists them under no sleeping lock.
 */
GArray *proc_threads(pid_t pid);
/*
 * Like proc_read() of "comm", but in the caller's thread, since that needs no lock of its process.
 */
size_t proc_read_name(pid_t pid, char *text, size_t size);
/*
 * Reads the start of /proc/PID/`name`, up to 64 KiB, and adds a terminator. Returns its length: 0
 * if it is empty or the process has gone, and -1 if the read was abandoned.
 */
ssize_t proc_read(pid_t pid, const char *name, char *text, size_t size);
/* The target of a link such as "exe". */
bool proc_read_link(pid_t pid, const char *name, char *target, size_t size);

/* For jobs. `name` may go on past a slash, as in "map_files/RANGE". */
uint64_t proc_resource(pid_t pid, const char *name);
int proc_open(pid_t pid, const char *name, int flags);
/* The same as proc_read(), but 0 for every failure. */
size_t proc_read_in_job(pid_t pid, const char *name, char *text, size_t size);
