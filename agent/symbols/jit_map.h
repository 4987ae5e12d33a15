/* A process's /tmp/perf-PID.map, followed as it grows. Names stay in the file. */
#pragma once

#include "agent/files/file.h"

typedef struct JitMap JitMap;

/* NULL if there is none that this process wrote and could read. */
JitMap *jit_map_open(const struct access *access);
/* Takes the reference. */
JitMap *jit_map_new(File *file);
void jit_map_free(JitMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JitMap, jit_map_free)

/* Reads a bounded piece of what is new. Past `max_functions`, it keeps only what is sampled. */
void jit_map_refresh(JitMap *map, size_t max_functions);
/* At most. */
size_t jit_map_functions(const JitMap *map);
/* The size of its file now. */
uint64_t jit_map_bytes(const JitMap *map);
/* Before its first refresh: has it ignore what follows that many bytes. */
void jit_map_stop_at(JitMap *map, uint64_t bytes);
/* Whether the last refresh left some of the file unread. */
bool jit_map_is_behind(const JitMap *map);
/* As of the last refresh. Another file may then have its name. */
bool jit_map_is_deleted(const JitMap *map);
/* Whether it is part of the way through a search of a large map, which a refresh goes on with. */
bool jit_map_is_searching(const JitMap *map);

/*
 * The number of the latest line that covers `address`, which no other line has had, and which fits
 * 56 bits; or 0. It is 0 until the whole file has been read, since a later line may replace it.
 */
uint64_t jit_map_find(JitMap *map, uint64_t address);
/* Whether that is one of CPython's trampolines, of the kind that keeps no frame pointer. */
bool jit_map_has_trampoline(const JitMap *map, uint64_t address);
/* False if the line is another map's, or the file has changed so that it covers another address. */
bool jit_map_read_name(const JitMap *map, uint64_t line, uint64_t address,
		       char name[TALLY_MAX_STRING_BYTES]);
