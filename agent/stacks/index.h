/*
 * A file's index: what it takes to find the name and the unwind rule of any address in it. Indexes
 * are built when first needed, and kept within a budget. One thread at a time.
 */
#pragma once

#include "agent/process/maps.h"
#include "agent/symbols/names.h"
#include "agent/unwind/rules.h"

typedef struct Indexes Indexes;

struct index {
	TallyElf *elf;
	Rules *rules;
	Names *names;
	TallyGoTable *go; /* or NULL */

	/* The table's own. */
	Binary *binary;
	File *file; /* NULL for the vDSO, and while it is released */
	File *debug_file;
	TallyElf *debug;
	unsigned failures;	    /* of its files, before they were first read */
	struct access debug_access; /* with which the debug file was sought */
	bool awaits_debug_file;	    /* the search for it was abandoned */
	size_t bytes;
	int64_t used_us;
	GList link;
};

Indexes *indexes_new(Binaries *binaries);
void indexes_free(Indexes *indexes);
/* Closes the files that nothing maps and that could block an unmount. */
void indexes_release(Indexes *indexes);
/* Drops unused indexes. True if a debug file has come within reach, so that names can improve. */
bool indexes_trim(Indexes *indexes);

/* That of the file which process `pid` has at `mapping`, borrowed until the next call; or NULL. */
struct index *indexes_get(Indexes *indexes, const struct mapping *mapping, uint32_t pid);
/* Call this before believing what an index said. If a read failed, it frees the index. */
bool indexes_confirm_reads(Indexes *indexes, struct index *index);
/* Asks the file system whether what was just read from it is still what was mapped. */
bool indexes_verify(Indexes *indexes, const struct index *index);

/* The ELF virtual address of the code at a file offset. */
bool index_address(const struct index *index, uint64_t offset, uint64_t *address);
