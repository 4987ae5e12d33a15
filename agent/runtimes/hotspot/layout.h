/* Where one JVM keeps what a walk needs. All of it comes from tables that the JVM exports. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum jvm_field {
	/* Static fields. */
	FIELD_HEAPS,
	FIELD_CALL_STUB_RETURN,

	FIELD_ARRAY_LENGTH,
	FIELD_ARRAY_DATA,
	FIELD_HEAP_MEMORY,
	FIELD_HEAP_SEGMENT_MAP,
	FIELD_HEAP_SEGMENT_BITS,
	FIELD_SPACE_START,
	FIELD_SPACE_END,
	FIELD_BLOCK_USED,
	FIELD_BLOB_NAME,
	FIELD_BLOB_SIZE,
	FIELD_BLOB_FRAME_COMPLETE,
	FIELD_BLOB_FRAME_WORDS,
	FIELD_BLOB_DATA_OFFSET,
	FIELD_NMETHOD_METHOD,
	FIELD_NMETHOD_COMPILE_ID,
	FIELD_NMETHOD_STUB_OFFSET,
	FIELD_NMETHOD_ORIGINAL_PC,
	FIELD_NMETHOD_PCS_OFFSET,
	FIELD_PC_OFFSET,
	FIELD_PC_SCOPE,
	FIELD_METHOD_BODY,
	FIELD_BODY_POOL,
	FIELD_BODY_WORDS,
	FIELD_BODY_FLAGS,
	FIELD_BODY_CODE_SIZE,
	FIELD_BODY_NAME_INDEX,
	FIELD_POOL_CLASS,
	FIELD_CLASS_NAME,
	FIELD_SYMBOL_LENGTH,
	FIELD_SYMBOL_TEXT,
	FIELD_SYMBOL_HASH,

	/* Each version has only some of the rest. */
	FIELD_FIRST_OPTIONAL,
	FIELD_BLOB_CODE = FIELD_FIRST_OPTIONAL,
	FIELD_BLOB_CODE_OFFSET,
	FIELD_BLOB_MUTABLE_DATA,
	FIELD_BLOB_RELOCATION_SIZE,
	FIELD_NMETHOD_DEOPT,
	FIELD_NMETHOD_DEOPT_OFFSET,
	FIELD_NMETHOD_HANDLE_DEOPT,
	FIELD_NMETHOD_HANDLE_DEOPT_OFFSET,
	FIELD_NMETHOD_METADATA_OFFSET,
	FIELD_NMETHOD_DEPENDENCIES_OFFSET,
	FIELD_NMETHOD_SCOPES,
	FIELD_NMETHOD_SCOPES_OFFSET,
	FIELD_NMETHOD_IMMUTABLE_DATA,
	FIELD_NMETHOD_IMMUTABLE_SIZE,
	FIELD_POOL_SOURCE_INDEX,
	FIELD_CLASS_SOURCE_INDEX,
	JVM_FIELDS
};

enum jvm_type { TYPE_BLOCK, TYPE_NMETHOD, TYPE_PC, TYPE_BODY, TYPE_POOL, JVM_TYPES };

/* No type above is larger, and no field that is not static lies further into its object. */
#define MAX_JVM_OBJECT_BYTES 512

struct jvm_layout {
	unsigned version;
	struct {
		uint64_t at;  /* an offset, or the address of a static field */
		uint8_t size; /* at most 8; 0 if this version has no such field */
	} fields[JVM_FIELDS];
	uint16_t sizes[JVM_TYPES];
};

/* The exported symbols that describe the tables, in this order. */
#define JVM_SYMBOLS 11
extern const char *const jvm_symbols[JVM_SYMBOLS];

/* False if the tables cannot be read, or lack a field. `addresses` are those of jvm_symbols. */
bool jvm_layout_read(pid_t pid, unsigned version, const uint64_t addresses[JVM_SYMBOLS],
		     struct jvm_layout *layout);

/* A field of a copy of an object. 0 if this version lacks it, or it lies past `size`. */
uint64_t jvm_field(const struct jvm_layout *layout, enum jvm_field field, const void *object,
		   size_t size);
/* A field of the object at that address, or a static field if `object` is 0. 0 on failure. */
uint64_t jvm_read_field(pid_t pid, const struct jvm_layout *layout, enum jvm_field field,
			uint64_t object);
