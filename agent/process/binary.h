/*
 * The files that processes have mapped. Each is opened while a process still has it, checked to be
 * that very file, and shared by all who map it. Any thread.
 */
#pragma once

#include <sys/stat.h>

#include "agent/perf/record.h"
#include "agent/symbols/access.h"
#include "tally/elf/elf.h"

typedef struct Binaries Binaries;

typedef struct Binary {
	/* Fixed for its life. */
	char *path;
	const char *name;
	uint64_t device, inode;
	char *recorded_id; /* in place of those two, or NULL */
	uint32_t serial;
	bool live;
	struct access mapper; /* the first process to map it */

	/* For whoever pins it. */
	struct image *image;
	char *id;
	bool was_evicted, is_not_elf;

	/* Under the table's lock, but for the count. */
	bool pinned, overwritten, ambiguous;
	int references;
	int fd;
	struct stat status; /* when it was first opened; st_ino is 0 until then */
	int64_t used_us;
	GList open_link;
} Binary;

Binaries *binaries_new(void);
/* Every other reference must be gone, and nothing pinned. */
void binaries_free(Binaries *binaries);

/*
 * A reference to what an MMAP2 record maps, even if it cannot be opened. NULL for memory with no
 * file, and when the table is full. A record with no time stands for a line of /proc/PID/maps.
 */
Binary *binaries_find(Binaries *binaries, const struct record *mapping, bool live);
/* Forgets files that nothing has mapped for a while, so that they can be deleted or unmounted. */
void binaries_trim(Binaries *binaries);

/*
 * Keeps its descriptor open, and returns it. If it had been closed, it is opened through
 * `mapping`, of which the pid, the start and the length count. -1 if that fails.
 */
int binaries_pin(Binaries *binaries, Binary *binary, const struct record *mapping);
void binaries_unpin(Binaries *binaries, Binary *binary);
/* Whether its content is no longer what was mapped. `look` asks the file system again. */
bool binaries_is_overwritten(Binaries *binaries, Binary *binary, bool look);

/* These take NULL. */
Binary *binary_ref(Binary *binary);
void binary_unref(Binary *binary);
/* Whether anything but the table refers to it. */
bool binary_is_mapped(const Binary *binary);

static inline bool binary_is_vdso(const Binary *binary)
{
	return strcmp(binary->path, "[vdso]") == 0;
}
