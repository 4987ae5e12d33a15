/*
 * The memory of what has been read from one process. All arenas share one limit. One thread each.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct arena {
	GPtrArray *allocations;
	size_t bytes;
};

void arena_open(struct arena *arena);
void arena_close(struct arena *arena);
/* Zeroed memory that lasts until the arena is emptied. */
void *arena_allocate(struct arena *arena, size_t size);
/* Empties it if the limit is passed and it holds more than an equal share, and says if it did. */
bool arena_make_room(struct arena *arena);
