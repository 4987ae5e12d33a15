#include "agent/runtimes/hotspot/jvm.h"

#include "agent/files/memory.h"

#define MAX_SEGMENT_BITS 16

static bool read_heap(const struct jvm *jvm, uint64_t address, struct code_heap *heap)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t memory = address + layout->fields[FIELD_HEAP_MEMORY].at;
	uint64_t map = address + layout->fields[FIELD_HEAP_SEGMENT_MAP].at;

	heap->start = jvm_read_field(jvm->pid, layout, FIELD_SPACE_START, memory);
	heap->end = jvm_read_field(jvm->pid, layout, FIELD_SPACE_END, memory);
	heap->segment_map = jvm_read_field(jvm->pid, layout, FIELD_SPACE_START, map);
	heap->segment_bits = jvm_read_field(jvm->pid, layout, FIELD_HEAP_SEGMENT_BITS, address);
	return heap->start && heap->start < heap->end && heap->segment_map && heap->segment_bits &&
	       heap->segment_bits <= MAX_SEGMENT_BITS;
}

/* The call stub is generated after the last heap is made. */
static bool read_heaps(struct jvm *jvm)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint64_t heaps[MAX_CODE_HEAPS];

	if (!jvm_read_field(jvm->pid, layout, FIELD_CALL_STUB_RETURN, 0))
		return false;
	uint64_t array = jvm_read_field(jvm->pid, layout, FIELD_HEAPS, 0);
	uint64_t count = jvm_read_field(jvm->pid, layout, FIELD_ARRAY_LENGTH, array);

	if (!count || count > MAX_CODE_HEAPS ||
	    !memory_read(jvm->pid, jvm_read_field(jvm->pid, layout, FIELD_ARRAY_DATA, array), heaps,
			 count * sizeof(*heaps)))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!read_heap(jvm, heaps[i], &jvm->heaps[i]))
			return false;
	return true;
}

static int compare_addresses(const void *left, const void *right)
{
	return (left > right) - (left < right);
}

struct jvm *jvm_new(pid_t pid, const struct jvm_layout *layout)
{
	struct jvm jvm = { pid, *layout };

	if (!read_heaps(&jvm))
		return NULL;
	jvm.blobs = g_tree_new(compare_addresses);
	jvm.blob_names = g_hash_table_new(NULL, NULL);
	jvm.sites = g_hash_table_new(NULL, NULL);
	jvm.methods = g_hash_table_new(NULL, NULL);
	arena_open(&jvm.arena);
	return g_memdup2(&jvm, sizeof(jvm));
}

void jvm_free(struct jvm *jvm)
{
	if (!jvm)
		return;
	g_tree_unref(jvm->blobs);
	g_hash_table_unref(jvm->blob_names);
	g_hash_table_unref(jvm->sites);
	g_hash_table_unref(jvm->methods);
	arena_close(&jvm->arena);
	g_free(jvm);
}

void jvm_begin_sample(struct jvm *jvm, int64_t sample_ns)
{
	jvm->sample_ns = sample_ns;
	if (!arena_make_room(&jvm->arena))
		return;
	g_tree_unref(jvm->blobs);
	jvm->blobs = g_tree_new(compare_addresses);
	g_hash_table_remove_all(jvm->blob_names);
	g_hash_table_remove_all(jvm->sites);
	g_hash_table_remove_all(jvm->methods);
}

const struct code_heap *jvm_heap_at(const struct jvm *jvm, uint64_t address)
{
	for (const struct code_heap *heap = jvm->heaps; heap < jvm->heaps + MAX_CODE_HEAPS; heap++)
		if (address >= heap->start && address < heap->end)
			return heap;
	return NULL;
}

/* From version 20 no byte of a number is 0. */
uint32_t jvm_take_number(const struct jvm *jvm, struct cursor *cursor)
{
	uint32_t number = 0, bias = jvm->layout.version >= 20;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = cursor_u8(cursor);

		number += (byte - bias) << 6 * i;
		if (byte < 192)
			break;
	}
	return number;
}
