#include "agent/runtimes/hotspot/layout.h"

#include <glib.h>

#include "agent/files/memory.h"
#include "tally/base/cursor.h"

#define MAX_TABLE_ROWS 4096
#define ROWS_PER_READ 64
#define MAX_ROW_BYTES 128
#define NAME_BYTES 48

enum symbol {
	FIELDS_TABLE,
	FIELDS_STRIDE,
	FIELD_OWNER,
	FIELD_NAME,
	FIELD_TYPE,
	FIELD_OFFSET,
	FIELD_ADDRESS,
	TYPES_TABLE,
	TYPES_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
};

const char *const jvm_symbols[JVM_SYMBOLS] = {
	[FIELDS_TABLE] = "gHotSpotVMStructs",
	[FIELDS_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[FIELD_OWNER] = "gHotSpotVMStructEntryTypeNameOffset",
	[FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
	[FIELD_TYPE] = "gHotSpotVMStructEntryTypeStringOffset",
	[FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
	[FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
	[TYPES_TABLE] = "gHotSpotVMTypes",
	[TYPES_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
	[TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

/* A field that has been moved or renamed has a row for each of its names. */
static const struct {
	enum jvm_field field;
	const char *owner, *name;
} known_fields[] = {
	{ FIELD_HEAPS, "CodeCache", "_heaps" },
	{ FIELD_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address" },
	{ FIELD_ARRAY_LENGTH, "GenericGrowableArray", "_len" },
	{ FIELD_ARRAY_LENGTH, "GrowableArrayBase", "_len" },
	{ FIELD_ARRAY_DATA, "GrowableArray<int>", "_data" },
	{ FIELD_HEAP_MEMORY, "CodeHeap", "_memory" },
	{ FIELD_HEAP_SEGMENT_MAP, "CodeHeap", "_segmap" },
	{ FIELD_HEAP_SEGMENT_BITS, "CodeHeap", "_log2_segment_size" },
	{ FIELD_SPACE_START, "VirtualSpace", "_low_boundary" },
	{ FIELD_SPACE_END, "VirtualSpace", "_high_boundary" },
	{ FIELD_BLOCK_USED, "HeapBlock::Header", "_used" },
	{ FIELD_BLOB_NAME, "CodeBlob", "_name" },
	{ FIELD_BLOB_SIZE, "CodeBlob", "_size" },
	{ FIELD_BLOB_FRAME_COMPLETE, "CodeBlob", "_frame_complete_offset" },
	{ FIELD_BLOB_FRAME_WORDS, "CodeBlob", "_frame_size" },
	{ FIELD_BLOB_DATA_OFFSET, "CodeBlob", "_data_offset" },
	{ FIELD_BLOB_CODE, "CodeBlob", "_code_begin" },
	{ FIELD_BLOB_CODE_OFFSET, "CodeBlob", "_code_offset" },
	{ FIELD_BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data" },
	{ FIELD_BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size" },
	{ FIELD_NMETHOD_METHOD, "CompiledMethod", "_method" },
	{ FIELD_NMETHOD_METHOD, "nmethod", "_method" },
	{ FIELD_NMETHOD_COMPILE_ID, "nmethod", "_compile_id" },
	{ FIELD_NMETHOD_STUB_OFFSET, "nmethod", "_stub_offset" },
	{ FIELD_NMETHOD_ORIGINAL_PC, "nmethod", "_orig_pc_offset" },
	{ FIELD_NMETHOD_PCS_OFFSET, "nmethod", "_scopes_pcs_offset" },
	{ FIELD_NMETHOD_DEOPT, "CompiledMethod", "_deopt_handler_begin" },
	{ FIELD_NMETHOD_DEOPT_OFFSET, "nmethod", "_deopt_handler_offset" },
	{ FIELD_NMETHOD_HANDLE_DEOPT, "CompiledMethod", "_deopt_mh_handler_begin" },
	{ FIELD_NMETHOD_HANDLE_DEOPT_OFFSET, "nmethod", "_deopt_mh_handler_offset" },
	{ FIELD_NMETHOD_METADATA_OFFSET, "nmethod", "_metadata_offset" },
	{ FIELD_NMETHOD_DEPENDENCIES_OFFSET, "nmethod", "_dependencies_offset" },
	{ FIELD_NMETHOD_SCOPES, "CompiledMethod", "_scopes_data_begin" },
	{ FIELD_NMETHOD_SCOPES_OFFSET, "nmethod", "_scopes_data_offset" },
	{ FIELD_NMETHOD_IMMUTABLE_DATA, "nmethod", "_immutable_data" },
	{ FIELD_NMETHOD_IMMUTABLE_SIZE, "nmethod", "_immutable_data_size" },
	{ FIELD_PC_OFFSET, "PcDesc", "_pc_offset" },
	{ FIELD_PC_SCOPE, "PcDesc", "_scope_decode_offset" },
	{ FIELD_METHOD_BODY, "Method", "_constMethod" },
	{ FIELD_BODY_POOL, "ConstMethod", "_constants" },
	{ FIELD_BODY_WORDS, "ConstMethod", "_constMethod_size" },
	{ FIELD_BODY_FLAGS, "ConstMethod", "_flags" },
	{ FIELD_BODY_FLAGS, "ConstMethod", "_flags._flags" },
	{ FIELD_BODY_CODE_SIZE, "ConstMethod", "_code_size" },
	{ FIELD_BODY_NAME_INDEX, "ConstMethod", "_name_index" },
	{ FIELD_POOL_CLASS, "ConstantPool", "_pool_holder" },
	{ FIELD_POOL_SOURCE_INDEX, "ConstantPool", "_source_file_name_index" },
	{ FIELD_CLASS_SOURCE_INDEX, "InstanceKlass", "_source_file_name_index" },
	{ FIELD_CLASS_NAME, "Klass", "_name" },
	{ FIELD_SYMBOL_LENGTH, "Symbol", "_length" },
	{ FIELD_SYMBOL_TEXT, "Symbol", "_body[0]" },
	{ FIELD_SYMBOL_HASH, "Symbol", "_identity_hash" },
	{ FIELD_SYMBOL_HASH, "Symbol", "_hash_and_refcount" },
};

static const char *const known_types[JVM_TYPES] = {
	[TYPE_BLOCK] = "HeapBlock",  [TYPE_NMETHOD] = "nmethod",   [TYPE_PC] = "PcDesc",
	[TYPE_BODY] = "ConstMethod", [TYPE_POOL] = "ConstantPool",
};

#define MAX_ROW_NAMES 3

struct reading {
	pid_t pid;
	uint64_t symbols[JVM_SYMBOLS]; /* their values */
	GHashTable *type_sizes;
	struct jvm_layout *layout;
};

struct row {
	struct cursor bytes;
	char names[MAX_ROW_NAMES][NAME_BYTES];
};

/* The symbols of a table follow each other: its address, its stride, and then its names' places. */
struct table {
	enum symbol first;
	unsigned n_names;
	void (*take_row)(struct reading *reading, const struct row *row);
};

static uint64_t column(const struct reading *reading, const struct row *row, enum symbol place)
{
	struct cursor cursor = row->bytes;

	cursor_take(&cursor, reading->symbols[place]);
	return cursor_u64(&cursor);
}

static void take_type(struct reading *reading, const struct row *row)
{
	g_hash_table_insert(reading->type_sizes, g_strdup(row->names[0]),
			    GSIZE_TO_POINTER(column(reading, row, TYPE_SIZE)));
}

static size_t size_of(const struct reading *reading, const char *type)
{
	return g_str_has_suffix(type, "*")
		       ? sizeof(uint64_t)
		       : GPOINTER_TO_SIZE(g_hash_table_lookup(reading->type_sizes, type));
}

static void take_field(struct reading *reading, const struct row *row)
{
	for (size_t i = 0; i < G_N_ELEMENTS(known_fields); i++) {
		enum jvm_field field = known_fields[i].field;
		bool is_static = field <= FIELD_CALL_STUB_RETURN;

		if (strcmp(known_fields[i].name, row->names[1]) != 0 ||
		    strcmp(known_fields[i].owner, row->names[0]) != 0)
			continue;
		uint64_t at = column(reading, row, is_static ? FIELD_ADDRESS : FIELD_OFFSET);

		if (!is_static && at > MAX_JVM_OBJECT_BYTES - sizeof(uint64_t))
			return;
		reading->layout->fields[field].at = at;
		reading->layout->fields[field].size =
			MIN(size_of(reading, row->names[2]), sizeof(uint64_t));
	}
}

/* Returns how many rows come before the one that ends the table, whose first name is null. */
static size_t read_names(const struct reading *reading, const struct table *table, struct row *rows)
{
	struct memory_range ranges[ROWS_PER_READ * MAX_ROW_NAMES];
	size_t n_rows = 0, n_ranges = 0;

	for (; n_rows < ROWS_PER_READ && column(reading, &rows[n_rows], table->first + 2); n_rows++)
		for (unsigned i = 0; i < table->n_names; i++) {
			uint64_t address = column(reading, &rows[n_rows], table->first + 2 + i);

			if (address)
				ranges[n_ranges++] = (struct memory_range){ address, NAME_BYTES - 1,
									    rows[n_rows].names[i] };
		}
	memory_read_ranges(reading->pid, ranges, n_ranges);
	return n_rows;
}

static bool read_table(struct reading *reading, const struct table *table)
{
	uint64_t address = reading->symbols[table->first];
	uint64_t stride = reading->symbols[table->first + 1];
	uint8_t bytes[ROWS_PER_READ * MAX_ROW_BYTES];
	size_t n_rows = ROWS_PER_READ;

	if (!stride || stride > MAX_ROW_BYTES)
		return false;
	for (size_t first = 0; n_rows == ROWS_PER_READ; first += n_rows) {
		struct row rows[ROWS_PER_READ] = { 0 };

		if (first >= MAX_TABLE_ROWS || !memory_read(reading->pid, address + first * stride,
							    bytes, ROWS_PER_READ * stride))
			return false;
		for (size_t i = 0; i < ROWS_PER_READ; i++)
			rows[i].bytes = cursor_over(bytes + i * stride, stride);
		n_rows = read_names(reading, table, rows);
		for (size_t i = 0; i < n_rows; i++)
			table->take_row(reading, &rows[i]);
	}
	return true;
}

bool jvm_layout_read(pid_t pid, unsigned version, const uint64_t addresses[JVM_SYMBOLS],
		     struct jvm_layout *layout)
{
	g_autoptr(GHashTable) sizes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct reading reading = { pid, .type_sizes = sizes, .layout = layout };
	struct memory_range ranges[JVM_SYMBOLS];

	*layout = (struct jvm_layout){ version };
	for (size_t i = 0; i < JVM_SYMBOLS; i++)
		ranges[i] = (struct memory_range){ addresses[i], sizeof(uint64_t),
						   &reading.symbols[i] };
	if (!memory_read_ranges(pid, ranges, JVM_SYMBOLS) ||
	    !read_table(&reading, &(struct table){ TYPES_TABLE, 1, take_type }) ||
	    !read_table(&reading, &(struct table){ FIELDS_TABLE, 3, take_field }))
		return false;
	for (enum jvm_type type = 0; type < JVM_TYPES; type++) {
		size_t size = size_of(&reading, known_types[type]);

		if (!size || size > MAX_JVM_OBJECT_BYTES)
			return false;
		layout->sizes[type] = size;
	}
	for (enum jvm_field field = 0; field < FIELD_FIRST_OPTIONAL; field++)
		if (!layout->fields[field].size)
			return false;
	return true;
}

uint64_t jvm_field(const struct jvm_layout *layout, enum jvm_field field, const void *object,
		   size_t size)
{
	struct cursor cursor = cursor_over(object, size);

	cursor_take(&cursor, layout->fields[field].at);
	return cursor_uint(&cursor, layout->fields[field].size);
}

uint64_t jvm_read_field(pid_t pid, const struct jvm_layout *layout, enum jvm_field field,
			uint64_t object)
{
	uint64_t value = 0;

	return memory_read(pid, object + layout->fields[field].at, &value,
			   layout->fields[field].size)
		       ? value
		       : 0;
}
