#include "tally/base/arena.h"

#define BLOCK_BYTES ((size_t)32 * 1024)

struct TallyArena {
	ProtobufCAllocator allocator;
	GPtrArray *blocks;
	char *next;
	size_t room, allowance;
	bool exhausted;
};

static void *allocate(void *arena, size_t size)
{
	return tally_arena_alloc(arena, size);
}

static void keep(void *arena, void *pointer)
{
}

TallyArena *tally_arena_new(size_t max_bytes)
{
	TallyArena *arena = g_new0(TallyArena, 1);

	arena->allocator = (ProtobufCAllocator){ allocate, keep, arena };
	arena->blocks = g_ptr_array_new_with_free_func(g_free);
	arena->allowance = max_bytes;
	return arena;
}

void tally_arena_free(TallyArena *arena)
{
	if (arena)
		g_ptr_array_unref(arena->blocks);
	g_free(arena);
}

static char *add_block(TallyArena *arena, size_t size)
{
	char *block = g_malloc(size);

	g_ptr_array_add(arena->blocks, block);
	return block;
}

void *tally_arena_alloc(TallyArena *arena, size_t size)
{
	size_t padded = (size | 7) + 1;
	char *memory;

	if (size >= arena->allowance || padded > arena->allowance) {
		arena->exhausted = true;
		return NULL;
	}
	arena->allowance -= padded;
	if (padded > BLOCK_BYTES / 4) {
		memory = add_block(arena, padded);
	} else {
		if (padded > arena->room) {
			arena->next = add_block(arena, BLOCK_BYTES);
			arena->room = BLOCK_BYTES;
		}
		memory = arena->next;
		arena->next += padded;
		arena->room -= padded;
	}
	memory[size] = '\0';
	return memory;
}

ProtobufCAllocator *tally_arena_allocator(TallyArena *arena)
{
	return &arena->allocator;
}

size_t tally_arena_bytes_left(const TallyArena *arena)
{
	return arena->allowance;
}

bool tally_arena_exhausted(const TallyArena *arena)
{
	return arena->exhausted;
}
