#include "tests/unit/agent/fake_jvm.h"

/* Where each thing lies, from the base. */
enum {
	HEAPS = 0x10,
	HEAP = 0x40,
	SEGMENT_MAP = 0x80,
	BLOB_NAME = 0xa0,
	BLOCK = 0x100,
	BLOB = 0x108,
	CODE = 0x200,
	METADATA = 0x300,
	SCOPES = 0x320,
	PCS = 0x340,
	HEAP_END = 0x400,
	OUTER = 0x400,
	INNER = 0x480,
	POOL = 0x500,
	CLASS = 0x580,
	SYMBOLS = 0x600,
	TABLE_SYMBOLS = 0x700,
	TABLE = 0x780,
};

static struct jvm_layout layout;

static void put(size_t at, uint64_t value, size_t size)
{
	memcpy(fake_process_memory + at, &value, size);
}

#define PUT_BYTES(at, bytes) memcpy(fake_process_memory + (at), bytes, sizeof(bytes))

static uint64_t address(size_t at)
{
	return FAKE_PROCESS_BASE + at;
}

static void define(enum jvm_field field, uint64_t at, uint8_t size)
{
	layout.fields[field].at = at;
	layout.fields[field].size = size;
}

static void set(size_t object, enum jvm_field field, uint64_t at, uint8_t size, uint64_t value)
{
	define(field, at, size);
	put(object + at, value, size);
}

static void write_heap(void)
{
	define(FIELD_CALL_STUB_RETURN, address(0), 8);
	put(0, 1, 8);
	define(FIELD_HEAPS, address(8), 8);
	put(8, address(HEAPS), 8);
	set(HEAPS, FIELD_ARRAY_LENGTH, 0, 4, 1);
	set(HEAPS, FIELD_ARRAY_DATA, 8, 8, address(HEAPS + 16));
	put(HEAPS + 16, address(HEAP), 8);
	define(FIELD_HEAP_MEMORY, 0, 8);
	define(FIELD_HEAP_SEGMENT_MAP, 16, 8);
	set(HEAP, FIELD_SPACE_START, 0, 8, address(BLOCK));
	set(HEAP, FIELD_SPACE_END, 8, 8, address(HEAP_END));
	put(HEAP + 16, address(SEGMENT_MAP), 8);
	set(HEAP, FIELD_HEAP_SEGMENT_BITS, 32, 4, 7);
	PUT_BYTES(SEGMENT_MAP, "\0\1\2\3\4\5");
}

static void write_blob(void)
{
	PUT_BYTES(BLOB_NAME, "nmethod");
	set(BLOCK, FIELD_BLOCK_USED, 4, 1, 1);
	set(BLOB, FIELD_BLOB_NAME, 0, 8, address(BLOB_NAME));
	set(BLOB, FIELD_BLOB_SIZE, 8, 4, HEAP_END - BLOB);
	set(BLOB, FIELD_BLOB_FRAME_COMPLETE, 12, 4, 12);
	set(BLOB, FIELD_BLOB_FRAME_WORDS, 16, 4, 4);
	set(BLOB, FIELD_NMETHOD_COMPILE_ID, 20, 4, 7);
	set(BLOB, FIELD_BLOB_CODE, 24, 8, address(CODE));
	set(BLOB, FIELD_NMETHOD_METHOD, 32, 8, address(OUTER));
	set(BLOB, FIELD_NMETHOD_SCOPES, 40, 8, address(SCOPES));
	set(BLOB, FIELD_NMETHOD_STUB_OFFSET, 48, 4, METADATA - BLOB);
	set(BLOB, FIELD_NMETHOD_METADATA_OFFSET, 52, 4, METADATA - BLOB);
	set(BLOB, FIELD_NMETHOD_PCS_OFFSET, 56, 4, PCS - BLOB);
	set(BLOB, FIELD_NMETHOD_DEPENDENCIES_OFFSET, 60, 4, PCS + 8 - BLOB);
	/* mov [rsp - 0x14000], eax; push rbp; sub rsp, 16 */
	PUT_BYTES(CODE, "\x89\x84\x24\x00\xc0\xfe\xff\x55\x48\x83\xec\x10");
	/* call; add rsp, 16; pop rbp; cmp rsp, [r15 + 0x340]; ja; ret */
	PUT_BYTES(CODE + 0x3b, "\xe8\0\0\0\0\x48\x83\xc4\x10\x5d\x49\x3b\xa7\x40\x03\0\0"
			       "\x0f\x87\x01\0\0\0\xc3");
	put(METADATA, address(OUTER), 8);
	put(METADATA + 8, address(INNER), 8);
	PUT_BYTES(SCOPES, "\xff\0\1\1\1\2\4");
	set(PCS, FIELD_PC_OFFSET, 0, 4, 0x40);
	set(PCS, FIELD_PC_SCOPE, 4, 4, 4);
}

/* Four bytes of bytecode: the first two on line 300, and the others on line 302. */
static void write_method(size_t method, unsigned name_index)
{
	size_t body = method + 16;

	set(method, FIELD_METHOD_BODY, 8, 8, address(body));
	set(body, FIELD_BODY_POOL, 0, 8, address(POOL));
	set(body, FIELD_BODY_WORDS, 8, 2, 4);
	set(body, FIELD_BODY_FLAGS, 10, 2, 1);
	set(body, FIELD_BODY_CODE_SIZE, 12, 2, 4);
	set(body, FIELD_BODY_NAME_INDEX, 14, 2, name_index);
	PUT_BYTES(body + 16 + 4, "\xff\0\xd8\x06\x12");
}

static void write_class(void)
{
	static const char *const names[] = { "a/b/C$$Lambda$12+0x0801", "outer", "inner",
					     "C.java" };

	define(FIELD_SYMBOL_TEXT, 6, 1);
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		size_t symbol = SYMBOLS + 32 * i;

		set(symbol, FIELD_SYMBOL_HASH, 0, 4, 0x12340001);
		set(symbol, FIELD_SYMBOL_LENGTH, 4, 2, strlen(names[i]));
		g_strlcpy((char *)fake_process_memory + symbol + 6, names[i], 26);
		put(POOL + 16 + 8 * i, address(symbol), 8);
	}
	set(POOL, FIELD_POOL_CLASS, 0, 8, address(CLASS));
	set(POOL, FIELD_POOL_SOURCE_INDEX, 8, 2, 3);
	set(CLASS, FIELD_CLASS_NAME, 0, 8, address(SYMBOLS));
}

/* One row, which serves as both tables. */
static void write_tables(void)
{
	const uint64_t values[JVM_SYMBOLS] = { address(TABLE), 32, 0, 8, 0, 16, 24,
					       address(TABLE), 32, 0, 16 };

	memcpy(fake_process_memory + TABLE_SYMBOLS, values, sizeof(values));
	PUT_BYTES(TABLE - 32, "Klass\0_name");
	put(TABLE, address(TABLE - 32), 8);
	put(TABLE + 8, address(TABLE - 26), 8);
	put(TABLE + 16, 8, 8);
}

void fake_jvm_reset(void)
{
	memset(fake_process_memory, 0, sizeof(fake_process_memory));
	layout = (struct jvm_layout){ 17, .sizes = { [TYPE_BLOCK] = 8,
						     [TYPE_NMETHOD] = 64,
						     [TYPE_PC] = 8,
						     [TYPE_BODY] = 16,
						     [TYPE_POOL] = 16 } };
	write_heap();
	write_blob();
	write_method(OUTER, 1);
	write_method(INNER, 2);
	write_class();
	write_tables();
}

struct jvm *fake_jvm_open(void)
{
	return jvm_new(1, &layout);
}

static unsigned exercise_site(struct jvm *jvm, struct code_point point)
{
	struct stack_copy stack = { FAKE_PROCESS_BASE, fake_process_memory, FAKE_PROCESS_BYTES };
	struct registers now = { 0 }, caller = { 0 };
	struct jvm_frame frame = { 0 };
	unsigned named = 0;

	registers_set(&now, REGISTER_SP, address(FAKE_PROCESS_BYTES - 256));
	registers_set(&now, REGISTER_FP, address(FAKE_PROCESS_BYTES - 128));
	jvm_step(jvm, &(struct frame_step){ point, &stack, &now, &caller }, &frame);
	for (unsigned i = 0; frame.site && i < frame.site->depth; i++) {
		struct method *method = method_at(jvm, frame.site->scopes[i].method_address);

		if (method) {
			named += strlen(method->name) > 2;
			method_line(jvm, method, frame.site->scopes[i].bytecode_offset);
			cookies_check(jvm->pid, &(struct cookie *){ &method->cookie }, 1);
		}
	}
	return named;
}

unsigned fake_jvm_exercise(void)
{
	struct jvm *jvm = fake_jvm_open();
	uint64_t symbols[JVM_SYMBOLS];
	unsigned named = 0;

	for (size_t i = 0; i < JVM_SYMBOLS; i++)
		symbols[i] = address(TABLE_SYMBOLS + 8 * i);
	jvm_layout_read(1, 17, symbols, &(struct jvm_layout){ 0 });
	for (uint64_t pc = address(CODE); jvm && pc < address(CODE + 0x58); pc++) {
		named += exercise_site(jvm, (struct code_point){ pc, false });
		named += exercise_site(jvm, (struct code_point){ pc, true });
	}
	jvm_free(jvm);
	return named;
}
