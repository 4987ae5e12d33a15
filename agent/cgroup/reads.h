/* Reads of /proc/PID and of cgroupfs. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>
ssize_t proc_read(pid_t pid, const char *name, char *text, size_t size);
bool proc_read_link(pid_t pid, const char *name, char *target, size_t size);
uint64_t cgroupfs_inode(const char *path);
bool cgroupfs_list(const char *folder,
		   void (*each)(void *context, const char *name, uint64_t inode, bool is_leaf),
		   void *context);
