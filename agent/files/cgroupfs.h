/*
 * Cgroups' folders and files, read with a deadline: they wait for the kernel's locks. Any thread.
 */
#pragma once

#include "agent/files/reader.h"

/* The inode of a cgroup's folder, which on cgroup v2 is its ID; or 0. */
uint64_t cgroupfs_inode(const char *path);

/* A whole number in one of a cgroup's files. */
struct cgroupfs_number {
	const char *mount, *cgroup, *file;
	const char
		*key; /* the word that it follows, such as "usage_usec "; "" for the file's start */
	uint64_t value;
	bool is_known;
};

/* Reads many in few jobs. */
void cgroupfs_read_numbers(struct cgroupfs_number *numbers, size_t n_numbers);
/* The number after the first word of `text` that starts with `key`. */
bool cgroupfs_parse_number(const char *text, const char *key, uint64_t *value);
