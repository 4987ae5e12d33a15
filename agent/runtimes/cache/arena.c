#include "agent/runtimes/cache/arena.h"

#include <stdatomic.h>

#include "tally/base/units.h"

#define MAX_BYTES (8 * MIB)
/* What the allocator and an index add to each entry. */
#define ENTRY_OVERHEAD_BYTES 48

static atomic_size_t all_bytes, n_arenas;

void arena_open(struct arena *arena)
{
	*arena = (struct arena){ g_ptr_array_new_with_free_func(g_free) };
	n_arenas++;
}

void arena_close(struct arena *arena)
{
	n_arenas--;
	all_bytes -= arena->bytes;
	g_ptr_array_unref(arena->allocations);
}

void *arena_allocate(struct arena *arena, size_t size)
{
	void *memory = g_malloc0(size);

	g_ptr_array_add(arena->allocations, memory);
	arena->bytes += size + ENTRY_OVERHEAD_BYTES;
	all_bytes += size + ENTRY_OVERHEAD_BYTES;
	return memory;
}

bool arena_make_room(struct arena *arena)
{
	if (all_bytes <= MAX_BYTES || arena->bytes <= MAX_BYTES / n_arenas)
		return false;
	g_ptr_array_set_size(arena->allocations, 0);
	all_bytes -= arena->bytes;
	arena->bytes = 0;
	return true;
}
