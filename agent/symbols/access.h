/*
 * Opens files that a process names, such as its JIT map and its debug files. The agent may be
 * root, so each is opened only if that process could have opened it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct access {
	pid_t pid;	 /* 0 if there is no process to ask */
	pid_t inner_pid; /* in its own namespace */
	uid_t uid;
	gid_t gid;
	bool reads_all;	  /* root, with its capabilities */
	bool shares_root; /* it sees the agent's files at the agent's paths */
	int64_t started_unix_ns;
};

enum access_flags {
	ACCESS_AGENT_ROOT = 1, /* the path is the agent's, not the process's */
	ACCESS_NO_SYMLINK = 2, /* as its last part */
};

/* A process that is gone may read what anybody may, and has a pid of 0. */
struct access access_of_process(pid_t pid);
/* For a file that the user gave the agent to read. */
struct access access_of_agent(void);

/* A descriptor to read a regular file by, or -1. It never blocks on a FIFO or opens a device. */
int access_open(const struct access *access, const char *path, enum access_flags flags);
/* The same for an O_PATH descriptor, which it closes. */
int access_reopen(int path_fd);

/* Reads the start of /proc/PID/`name` into `text`, with a terminator. False if it is empty. */
bool access_read_proc(pid_t pid, const char *name, char *text, size_t size);
