#include "agent/runtimes/hotspot/blob.h"

#include <stdatomic.h>

#include "agent/files/memory.h"
#include "tally/base/units.h"

#define MAX_BLOB_BYTES (16 * MIB)
#define MAX_FRAME_WORDS 65536
#define MAP_BYTES_PER_READ 4096
#define FREE_SEGMENT 0xff

static atomic_uint_fast64_t n_names;

/* A segment's byte says how far to step back, and a block's first has 0. Returns 0 on failure. */
static uint64_t find_block(const struct jvm *jvm, const struct code_heap *heap, uint64_t address)
{
	uint64_t segment = (address - heap->start) >> heap->segment_bits;
	uint64_t least = segment - MIN(segment, MAX_BLOB_BYTES >> heap->segment_bits);
	uint64_t first_read = segment + 1;
	uint8_t map[MAP_BYTES_PER_READ];

	for (;;) {
		if (segment < first_read) {
			first_read = segment - MIN(segment, sizeof(map) - 1);
			if (!memory_read(jvm->pid, heap->segment_map + first_read, map,
					 segment + 1 - first_read))
				return 0;
		}
		uint8_t step = map[segment - first_read];

		if (!step)
			return heap->start + (segment << heap->segment_bits);
		if (step == FREE_SEGMENT || step > segment - least)
			return 0;
		segment -= step;
	}
}

static const struct blob_name *read_name(struct jvm *jvm, uint64_t address)
{
	struct blob_name *name = g_hash_table_lookup(jvm->blob_names, GSIZE_TO_POINTER(address));
	struct blob_name read = { 0 };

	if (name || !memory_read(jvm->pid, address, read.text, sizeof(read.text) - 1) ||
	    !g_ascii_isprint(read.text[0]))
		return name;
	name = arena_allocate(&jvm->arena, sizeof(*name));
	*name = read;
	name->serial = ++n_names;
	g_hash_table_insert(jvm->blob_names, GSIZE_TO_POINTER(address), name);
	return name;
}

struct header {
	const struct jvm_layout *layout;
	const uint8_t *bytes;
};

static uint64_t field(struct header header, enum jvm_field which)
{
	return jvm_field(header.layout, which, header.bytes, header.layout->sizes[TYPE_NMETHOD]);
}

/* Version 23 turned addresses into offsets and moved the scopes out. 25 moved the metadata too. */
static void take_method(struct header header, struct blob *blob)
{
	uint64_t immutable = field(header, FIELD_NMETHOD_IMMUTABLE_DATA);
	uint64_t metadata_offset = field(header, FIELD_NMETHOD_METADATA_OFFSET);

	blob->method = field(header, FIELD_NMETHOD_METHOD);
	blob->stubs = blob->start + field(header, FIELD_NMETHOD_STUB_OFFSET);
	blob->original_pc_offset = (int32_t)field(header, FIELD_NMETHOD_ORIGINAL_PC);
	if (header.layout->version < 23) {
		blob->deopt_handlers[0] = field(header, FIELD_NMETHOD_DEOPT);
		blob->deopt_handlers[1] = field(header, FIELD_NMETHOD_HANDLE_DEOPT);
		blob->pcs = blob->start + field(header, FIELD_NMETHOD_PCS_OFFSET);
		blob->pcs_end = blob->start + field(header, FIELD_NMETHOD_DEPENDENCIES_OFFSET);
		blob->scopes = field(header, FIELD_NMETHOD_SCOPES);
		blob->scopes_end = blob->pcs;
		blob->metadata = blob->start + metadata_offset;
		return;
	}
	blob->deopt_handlers[0] = blob->start + field(header, FIELD_NMETHOD_DEOPT_OFFSET);
	blob->deopt_handlers[1] = blob->start + field(header, FIELD_NMETHOD_HANDLE_DEOPT_OFFSET);
	blob->pcs = immutable + field(header, FIELD_NMETHOD_PCS_OFFSET);
	blob->scopes = blob->pcs_end = immutable + field(header, FIELD_NMETHOD_SCOPES_OFFSET);
	blob->scopes_end = immutable + field(header, FIELD_NMETHOD_IMMUTABLE_SIZE);
	blob->metadata =
		header.layout->version < 25
			? blob->start + field(header, FIELD_BLOB_DATA_OFFSET) + metadata_offset
			: field(header, FIELD_BLOB_MUTABLE_DATA) +
				  field(header, FIELD_BLOB_RELOCATION_SIZE);
}

static enum blob_kind kind_of(const char *name)
{
	return strcmp(name, "nmethod") == 0	     ? BLOB_COMPILED
	       : strcmp(name, "native nmethod") == 0 ? BLOB_WRAPPER
	       : strcmp(name, "Interpreter") == 0    ? BLOB_INTERPRETER
						     : BLOB_STUB;
}

static bool read_blob(struct jvm *jvm, uint64_t block, struct blob *blob)
{
	const struct jvm_layout *layout = &jvm->layout;
	uint8_t bytes[2 * MAX_JVM_OBJECT_BYTES];
	size_t block_size = layout->sizes[TYPE_BLOCK];
	struct header header = { layout, bytes + block_size };

	if (!memory_read(jvm->pid, block, bytes, block_size + layout->sizes[TYPE_NMETHOD]))
		return false;
	uint64_t used = jvm_field(layout, FIELD_BLOCK_USED, bytes, block_size);
	uint64_t size = field(header, FIELD_BLOB_SIZE);
	uint64_t frame_words = field(header, FIELD_BLOB_FRAME_WORDS);
	int16_t complete = (int16_t)field(header, FIELD_BLOB_FRAME_COMPLETE);

	*blob = (struct blob){ cookie_new(), .start = block + block_size };
	if (!used || size > MAX_BLOB_BYTES ||
	    !(blob->name = read_name(jvm, field(header, FIELD_BLOB_NAME))))
		return false;
	blob->kind = kind_of(blob->name->text);
	blob->end = blob->start + size;
	blob->code = field(header, FIELD_BLOB_CODE)
			     ?: blob->start + field(header, FIELD_BLOB_CODE_OFFSET);
	blob->frame_complete = complete < 0 ? 0 : blob->code + complete;
	blob->frame_bytes = frame_words < MAX_FRAME_WORDS ? frame_words * sizeof(uint64_t) : 0;
	if (blob->kind >= BLOB_COMPILED)
		take_method(header, blob);

	/* A freed block keeps its header for as long as only its tail is used again. */
	enum jvm_field identity =
		blob->kind >= BLOB_COMPILED ? FIELD_NMETHOD_COMPILE_ID : FIELD_BLOB_NAME;

	cookie_add(&blob->cookie, block + layout->fields[FIELD_BLOCK_USED].at, used,
		   layout->fields[FIELD_BLOCK_USED].size);
	cookie_add(&blob->cookie, blob->start + layout->fields[identity].at,
		   field(header, identity), layout->fields[identity].size);
	return true;
}

static struct blob *find_cached(struct jvm *jvm, uint64_t address)
{
	GTreeNode *node = g_tree_upper_bound(jvm->blobs, GSIZE_TO_POINTER(address));
	struct blob *blob = node ? g_tree_node_value(node) : NULL;

	if (!blob || address < blob->start)
		return NULL;
	if (cookie_is_due(&blob->cookie, jvm->sample_ns))
		cookies_check(jvm->pid, &(struct cookie *){ &blob->cookie }, 1);
	if (!blob->cookie.is_stale)
		return blob;
	g_tree_remove(jvm->blobs, GSIZE_TO_POINTER(blob->end));
	return NULL;
}

/* The index is by each blob's end. Those that the new one overlaps have been freed. */
static void add_to_index(struct jvm *jvm, struct blob *blob)
{
	GTreeNode *node;

	while ((node = g_tree_upper_bound(jvm->blobs, GSIZE_TO_POINTER(blob->start)))) {
		struct blob *old = g_tree_node_value(node);

		if (old->start >= blob->end)
			break;
		old->cookie.is_stale = true;
		g_tree_remove(jvm->blobs, GSIZE_TO_POINTER(old->end));
	}
	g_tree_insert(jvm->blobs, GSIZE_TO_POINTER(blob->end), blob);
}

struct blob *blob_at(struct jvm *jvm, uint64_t address)
{
	const struct code_heap *heap = jvm_heap_at(jvm, address);
	struct blob *blob = heap ? find_cached(jvm, address) : NULL, read;
	uint64_t block = heap && !blob ? find_block(jvm, heap, address) : 0;

	if (block && read_blob(jvm, block, &read) && address >= read.start && address < read.end) {
		blob = memcpy(arena_allocate(&jvm->arena, sizeof(read)), &read, sizeof(read));
		add_to_index(jvm, blob);
	}
	return blob && address >= blob->code ? blob : NULL;
}
