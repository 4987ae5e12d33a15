/*
 * What /proc says about a thread now. Each call fails if the thread has gone, if the agent may not
 * look, or if the read hangs. The caller must check that the answer held at its sample's time too.
 * Any thread, with no lock held.
 */
#pragma once

#include "agent/labels/task.h"

#define TASK_NAME_SIZE 16

/* This one never hangs. It leaves `name` empty if it fails. */
void inspect_name(uint32_t tid, char name[TASK_NAME_SIZE]);
/* The executable's file name, and an address at which it is mapped. NULL if it fails. */
char *inspect_exe(uint32_t tid, uint64_t *address);
/* NULL if it fails, which it also does until an exec has set the environment up. */
struct environment *inspect_environment(uint32_t tid);
CgroupPath *inspect_cgroup(uint32_t tid);

/* The file name in a path that the kernel gives for a mapped file. */
char *inspect_file_name(const char *path);
