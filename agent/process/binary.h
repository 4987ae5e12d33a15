/*
 * The files that processes have mapped. Each is opened while a process still has it, checked to be
 * that very file, and shared by all who map it. Any thread. The table's lock is never held across a
 * call on a file.
 */
#pragma once

#include <stdatomic.h>

#include "agent/perf/record.h"
#include "agent/process/mapped_file.h"
#include "agent/process/runtime_file.h"

typedef struct Binaries Binaries;

/* Of the mappings that a process makes at once, only this many have their files opened at once. */
#define MAX_PROMPT_MAPPINGS 512

/* How much a mapped file is needed. Each level leaves room in the table for those after it. */
enum file_need {
	NEED_UNLIKELY, /* one of very many of a live process: it is opened only if it is sampled */
	NEED_LIKELY,
	NEED_CERTAIN, /* a sample has needed it */
};

/* Enough of a file's status to tell that it has been written to or replaced. */
struct file_version {
	uint64_t device, inode, size;
	struct timespec modified, changed;
};

/* What every frame in an ELF file carries. */
struct elf_summary {
	struct tally_mapping code;
	char id[];
};

typedef struct Binary {
	/* Fixed for its life. */
	struct mapped_file source;
	const char *name;
	uint32_t serial;
	bool is_overflow; /* it stands for every file that the table had no room for */

	atomic_int references;
	struct elf_summary *_Atomic elf;      /* NULL until the file has been read */
	struct runtime_file *_Atomic runtime; /* the one in it, if `runtime_is_known` */
	atomic_bool runtime_is_known;
	atomic_bool is_not_elf;
	atomic_bool overwritten;  /* its content is no longer what was mapped */
	atomic_bool was_evicted;  /* from the cache of indexes */
	atomic_bool awaits_index; /* there was no CPU time left to build it again */
	atomic_bool was_opened;
	atomic_bool deferred; /* no attempt has been made to open it yet */
	/* After an abandoned call, when the file may be tried again. 0 once it has answered. */
	_Atomic int64_t retry_us;
	_Atomic uint64_t verified_ns; /* its file was still as it had been at this time */

	/* Under the table's lock. */
	File *file;		     /* NULL while it is closed */
	struct file_version version; /* when it was first opened; the inode is 0 until then */
	unsigned pins;
	bool ambiguous;
	int64_t used_us;
	GList open_link;
} Binary;

Binaries *binaries_new(void);
/* Every other reference must be gone, and nothing pinned. */
void binaries_free(Binaries *binaries);

/*
 * A reference to what an MMAP2 record maps, even if it cannot be opened. NULL for memory with no
 * file. A record with no time stands for a line of /proc/PID/maps.
 *
 * `mapper` is NULL for a record from a file. Otherwise it is filled in when the process has to be
 * described, unless it already has the record's pid, so that one description serves many files.
 */
Binary *binaries_find(Binaries *binaries, const struct record *mapping, struct access *mapper,
		      enum file_need need);
/* Closes the files that nothing maps and that could block an unmount. They stay known. */
void binaries_release(Binaries *binaries);
/* Forgets the files that nothing has mapped for a while. */
void binaries_trim(Binaries *binaries);

/* A reference to its file, which is opened again through `at` if it was closed; or NULL. */
File *binaries_open(Binaries *binaries, Binary *binary, struct mapped_at at);
/* A pinned binary stays in the table though nothing maps it, and is not closed to make room. */
void binaries_pin(Binaries *binaries, Binary *binary);
void binaries_unpin(Binaries *binaries, Binary *binary);
/* Asks the file system whether its `file` is still what was mapped. False if it does not answer. */
bool binaries_verify(Binaries *binaries, Binary *binary, File *file);
/* Its build ID, which is read if it is not yet known; or NULL. */
const char *binaries_id(Binaries *binaries, Binary *binary, struct mapped_at at);

/* These two take NULL. */
Binary *binary_ref(Binary *binary);
void binary_unref(Binary *binary);
/* Whether anything but the table refers to it. */
bool binary_is_mapped(const Binary *binary);
/* Parses its open file, or the vDSO, and sets its `elf`. NULL if it is not ELF, or was not read. */
TallyElf *binary_read_elf(Binary *binary, File *const *file);
/* Notes that a call on its file was abandoned, so that it is left alone for a moment. */
void binary_postpone(Binary *binary);

static inline bool binary_is_vdso(const Binary *binary)
{
	return strcmp(binary->source.path, "[vdso]") == 0;
}
