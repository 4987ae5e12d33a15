#include "agent/runtimes/v8/heap.h"

#include "agent/files/memory.h"

#define MAP_TYPE 12
#define TAG_BITS 3ULL

static int compare_addresses(const void *left, const void *right)
{
	return (left > right) - (left < right);
}

struct v8 *v8_new(pid_t pid, Pages *pages, const struct v8_layout *layout)
{
	struct v8 *v8 = g_new(struct v8, 1);

	*v8 = (struct v8){ pid, pages, *layout };
	v8->types = g_hash_table_new(NULL, NULL);
	v8->scripts = g_hash_table_new(g_str_hash, g_str_equal);
	v8->functions = g_hash_table_new(NULL, NULL);
	v8->bytecodes = g_hash_table_new(NULL, NULL);
	v8->codes = g_tree_new(compare_addresses);
	v8->sites = g_hash_table_new(NULL, NULL);
	arena_open(&v8->arena);
	return v8;
}

static void for_each_index(struct v8 *v8, void (*each)(GHashTable *index))
{
	GHashTable *indexes[] = { v8->types, v8->scripts, v8->functions, v8->bytecodes, v8->sites };

	for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
		each(indexes[i]);
}

void v8_free(struct v8 *v8)
{
	for_each_index(v8, g_hash_table_unref);
	g_tree_unref(v8->codes);
	arena_close(&v8->arena);
	g_free(v8);
}

void v8_begin_sample(struct v8 *v8, int64_t sample_ns)
{
	v8->sample_ns = sample_ns;
	if (!arena_make_room(&v8->arena))
		return;
	for_each_index(v8, g_hash_table_remove_all);
	g_tree_unref(v8->codes);
	v8->codes = g_tree_new(compare_addresses);
}

bool v8_read_memory(const struct v8 *v8, uint64_t address, void *buffer, size_t size)
{
	return pages_read(v8->pages, v8->pid, v8->sample_ns, address, buffer, size);
}

static bool may_be_object(uint64_t word)
{
	return (word & 5) == 1 && word > UINT16_MAX && !(word >> 47);
}

/* The maps of V8's own types never move. Those of functions may, which costs a frame at worst. */
int v8_type_of_map(struct v8 *v8, uint64_t map)
{
	int *known = g_hash_table_lookup(v8->types, GSIZE_TO_POINTER(map));
	uint16_t type;

	if (known)
		return *known;
	if (!may_be_object(map) || !v8_read_memory(v8, map - 1 + MAP_TYPE, &type, sizeof(type)))
		return NO_TYPE;
	known = arena_allocate(&v8->arena, sizeof(*known));
	g_hash_table_insert(v8->types, GSIZE_TO_POINTER(map), known);
	return *known = type;
}

int v8_read(struct v8 *v8, uint64_t word, struct v8_object *object)
{
	*object = (struct v8_object){ word & ~TAG_BITS };
	if (!may_be_object(word))
		return NO_TYPE;
	/* A small object may end where its mapping does. */
	v8_read_memory(v8, object->address, object->words, sizeof(object->words));
	return v8_type_of_map(v8, object->words[0]);
}

static uint32_t array_length(const struct v8_object *array)
{
	return (uint32_t)v8_integer(array->words[1]);
}

struct cursor v8_read_bytes(struct v8 *v8, uint64_t word)
{
	struct v8_object array;
	int type = v8_read(v8, word, &array);
	size_t size = array_length(&array);

	if ((type != v8->layout.bytes_type && type != v8->layout.trusted_bytes_type) || !size ||
	    size > MEMORY_MAX_BYTES)
		return cursor_over("", 0);
	void *bytes = arena_allocate(&v8->arena, size);

	return cursor_over(bytes,
			   v8_read_memory(v8, array.address + ARRAY_ITEMS, bytes, size) ? size : 0);
}

uint64_t v8_read_item(const struct v8 *v8, const struct v8_object *array, uint64_t index)
{
	uint64_t item = 0;

	if (index < array_length(array))
		v8_read_memory(v8, array->address + ARRAY_ITEMS + 8 * index, &item, sizeof(item));
	return item;
}
