/*
 * Memory that is freed all at once, with a cap on all that was ever asked for. protobuf-c can
 * allocate 68 times its input, and merge repeated submessages in quadratic time; the cap bounds
 * both.
 */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

typedef struct TallyArena TallyArena;

TallyArena *tally_arena_new(size_t max_bytes);
void tally_arena_free(TallyArena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyArena, tally_arena_free)

/* Not zeroed, but followed by a NUL, so that any `bytes` field is a C string. NULL past the cap. */
void *tally_arena_alloc(TallyArena *arena, size_t size);
ProtobufCAllocator *tally_arena_allocator(TallyArena *arena);
size_t tally_arena_bytes_left(const TallyArena *arena);
/* Whether anything was refused. */
bool tally_arena_exhausted(const TallyArena *arena);
