/* Finds the very file that a process mapped, though its path may be gone or lead elsewhere. */
#pragma once

#include "agent/files/file.h"

/* Which file was mapped, and by whom. */
struct mapped_file {
	char *path;
	uint64_t device, inode;
	uint64_t member_offset; /* of a library that lies inside a zip archive; else 0 */
	char *recorded_id;	/* a build ID in place of those two, or NULL */
	bool live;		/* false for a record from a file, whose pid means nothing here */
	/* A change after this makes it another file; 0 if any content will do. */
	uint64_t mapped_ns;
	struct access mapper; /* the first process to map it */
};

/* A process that has it mapped, and where. */
struct mapped_at {
	uint32_t pid;
	uint64_t start, end;
};

/* Sets `*file`, to NULL on failure. */
enum read_result mapped_file_open(const struct mapped_file *wanted, struct mapped_at at,
				  File **file);
/* Whether a file's time of change is later than the mapping. */
bool mapped_file_predates(const struct mapped_file *wanted, struct timespec change);
/* The `member_offset` of what is mapped from that place in the file. */
uint64_t mapped_file_find_member(File *file, uint64_t mapped_offset);
