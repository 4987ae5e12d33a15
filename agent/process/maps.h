/* A process's executable mappings. A child shares its parent's until either changes. */
#pragma once

#include "agent/process/binary.h"

/* Twice the kernel's default vm.max_map_count, which counts mappings of data too. */
#define MAX_PROCESS_MAPPINGS 131072

struct mapping {
	uint64_t start, end, file_offset;
	Binary *binary; /* NULL for memory with no file */
};

static inline struct mapped_at mapping_at_pid(const struct mapping *mapping, uint32_t pid)
{
	return (struct mapped_at){ pid, mapping->start, mapping->end };
}

/* Whether it holds code that was made at run time. Some runtimes keep theirs in a file. */
bool mapping_is_generated(const struct mapping *mapping);

/* The kernel gives private memory with no file an offset of 0, or its own address. */
static inline bool mapping_is_shared_memory(const struct mapping *mapping)
{
	return !mapping->binary && mapping->file_offset && mapping->file_offset != mapping->start;
}

/* NULL is an empty one. */
typedef struct Maps Maps;

Maps *maps_ref(Maps *maps);
/* `*total` counts the mappings of all the caller's Maps, a shared one once. */
void maps_unref(Maps *maps, size_t *total);

/*
 * Takes the reference to the binary. No record tells of munmap, so a mapping stays until another
 * replaces it, which is safe: nothing runs in between.
 */
void maps_add(Maps **slot, struct mapping mapping, size_t *total);
const struct mapping *maps_find(const Maps *maps, uint64_t address);
/* In order of address; NULL past the last. */
const struct mapping *maps_at(const Maps *maps, size_t index);
/* Whether mappings may have been left out for want of room. */
bool maps_are_full(const Maps *maps);

/* Parses a line of /proc/PID/maps. False unless it is executable. The path stays in `line`. */
bool maps_parse_line(char *line, struct record_mmap *map);
/*
 * Sets `*maps`, to NULL if it fails, as it does for a process that has gone or has no memory. The
 * file at `pc` is opened however many others there are. `known` is an earlier reading, or NULL.
 */
enum read_result maps_read(Binaries *binaries, uint32_t pid, uint64_t pc, const Maps *known,
			   Maps **maps, size_t *total);
