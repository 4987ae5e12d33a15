/*
 * What a process may open. The agent may be root, so it opens a file that a process names, such as
 * its JIT map or a debug file, only if that process could have opened it.
 */
#pragma once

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

/* A process that is gone, or that /proc is slow to show, may read what anybody may, as pid 0. */
struct access access_of_process(pid_t pid);
/* For a file that the user gave the agent to read, or whose inode will be checked. */
struct access access_of_agent(void);

/* For jobs: an O_PATH descriptor of what is at `path`, if the process may read it; or -1. */
int access_resolve(const struct access *access, const char *path, enum access_flags flags);
