#include "tests/unit/agent/fake_v8.h"

#include "tally/base/units.h"

#define ONE_BYTE 8
#define N_TYPES 64
#define SOURCE "// app\nfunction outer() {\r\n  inner()\n}\nfunction inner() {\n  work\n}"

/* Each type has a map of 8 bytes at the start. Those that are no strings count from 128. */
enum {
	BYTECODE = 160,
	CODE,
	INSTRUCTIONS,
	SCOPE,
	SCRIPT,
	SHARED,
	BYTES,
	ARRAY,
	FEEDBACK,
	FUNCTION
};

static const struct v8_layout layout = {
	.code_data = 8,
	.code_positions = 16,
	.bytecode_positions = 24,
	.function_shared = 32,
	.function_context = 40,
	.shared_scope = 16,
	.shared_script = 32,
	.scope_locals = 3,
	.bytecode_start = 64,
	.code_size = 52,
	.data_literals = 2,
	.data_shared = 6,
	.data_inlining = 7,
	.bytecode_type = BYTECODE,
	.code_type = CODE,
	.instructions_type = INSTRUCTIONS,
	.interpreter_data_type = 1000,
	.feedback_type = FEEDBACK,
	.function_type = FUNCTION,
	.scope_type = SCOPE,
	.script_type = SCRIPT,
	.shared_type = SHARED,
	.bytes_type = BYTES,
	.trusted_bytes_type = BYTES,
};

void fake_v8_put(size_t offset, uint64_t word)
{
	memcpy(fake_process_memory + offset, &word, sizeof(word));
}

static void put_integer(size_t offset, uint64_t value)
{
	fake_v8_put(offset, value << 32);
}

static void put_pointer(size_t offset, size_t object)
{
	fake_v8_put(offset, fake_v8_word(object));
}

static void begin_object(size_t object, int type)
{
	size_t map = 8 * (size_t)(type % N_TYPES);

	put_integer(map + 8, type);
	put_pointer(object, map);
}

void fake_v8_put_string(size_t object, int type, uint32_t length, const void *text)
{
	begin_object(object, type);
	put_integer(object + 8, length);
	if (text)
		memcpy(fake_process_memory + object + 16, text,
		       type & ONE_BYTE ? length : 2 * length);
}

static void put_array(size_t object, int type, uint32_t length)
{
	begin_object(object, type);
	put_integer(object + 8, length);
}

static uint64_t offset_of(const char *text)
{
	const char *source = SOURCE;

	return strstr(source, text) - source;
}

static void put_function(size_t shared, const char *name, const char *start)
{
	size_t scope = shared + 0x40, text = shared + 0xc0;

	begin_object(shared, SHARED);
	put_pointer(shared + 16, scope);
	put_pointer(shared + 32, FAKE_SCRIPT);
	begin_object(scope, SCOPE);
	put_pointer(scope + 32, text);
	put_pointer(scope + 48, text);
	put_integer(scope + 56, offset_of(start));
	fake_v8_put_string(text, ONE_BYTE, strlen(name), name);
}

/* From 32 bytes on, it is in the first inlined call. */
static void put_code(void)
{
	uint64_t step = 2 * ((offset_of("work") + 1) << 1 | 1ULL << 31);
	uint8_t *entry = fake_process_memory + FAKE_POSITIONS + 16;

	begin_object(FAKE_INSTRUCTIONS, INSTRUCTIONS);
	put_pointer(FAKE_INSTRUCTIONS + 8, FAKE_CODE);
	begin_object(FAKE_CODE, CODE);
	put_pointer(FAKE_CODE + 8, FAKE_DATA);
	put_pointer(FAKE_CODE + 16, FAKE_POSITIONS);
	fake_v8_put(FAKE_CODE + 40, FAKE_PROCESS_BASE + FAKE_INSTRUCTIONS + 32);
	put_integer(FAKE_CODE + 48, 128);
	put_array(FAKE_DATA, ARRAY, 8);
	put_pointer(FAKE_DATA + 16 + 8 * layout.data_literals, FAKE_LITERALS);
	put_pointer(FAKE_DATA + 16 + 8 * layout.data_shared, FAKE_OUTER);
	put_pointer(FAKE_DATA + 16 + 8 * layout.data_inlining, FAKE_INLINING);
	put_array(FAKE_LITERALS, ARRAY, 1);
	fake_v8_put(FAKE_LITERALS + 16, fake_v8_word(FAKE_INNER) | 2);
	put_array(FAKE_INLINING, BYTES, 16);
	fake_v8_put(FAKE_INLINING + 16, (offset_of("inner()") + 1) << 1);
	put_array(FAKE_POSITIONS, BYTES, 6);
	for (*entry++ = 2 * (32 + 1); step; step >>= 7)
		*entry++ = (step & 0x7f) | (step >> 7 ? 0x80 : 0);
}

void fake_v8_reset(void)
{
	memset(fake_process_memory, 0, sizeof(fake_process_memory));
	fake_v8_put_string(FAKE_SOURCE, ONE_BYTE, strlen(SOURCE), SOURCE);
	fake_v8_put_string(FAKE_PATH, ONE_BYTE, 18, "file:///srv/app.js");
	begin_object(FAKE_SCRIPT, SCRIPT);
	put_pointer(FAKE_SCRIPT + 8, FAKE_SOURCE);
	put_pointer(FAKE_SCRIPT + 16, FAKE_PATH);
	put_function(FAKE_OUTER, "outer", "outer");
	put_function(FAKE_INNER, "inner", "inner() {");
	put_pointer(FAKE_OUTER + 8, FAKE_BYTECODE);
	begin_object(FAKE_CLOSURE, FUNCTION);
	put_pointer(FAKE_CLOSURE + 32, FAKE_OUTER);
	put_array(FAKE_BYTECODE, BYTECODE, 8);
	put_code();
}

struct v8 *fake_v8_open(void)
{
	static struct v8 *v8;
	static Pages *pages;

	pages = pages ?: pages_new();
	if (v8)
		v8_free(v8);
	v8 = v8_new(1, pages, &layout);
	v8_begin_sample(v8, tally_monotonic_ns());
	return v8;
}

unsigned fake_v8_exercise(void)
{
	struct v8 *v8 = fake_v8_open();
	struct js_frame frame = { 0, fake_v8_word(FAKE_CLOSURE), fake_v8_word(FAKE_BYTECODE) };
	const struct js_site *site = js_site_at(v8, FAKE_PROCESS_BASE + FAKE_INLINED_PC, true);
	const struct bytecode *bytecode = bytecode_at(v8, frame.bytecode, &frame);

	for (unsigned i = 0; i < site->depth; i++)
		g_assert_true(g_utf8_validate(site->scopes[i].function->name, -1, NULL));
	if (bytecode)
		g_assert_cmpuint(bytecode_line(v8, bytecode, &frame), <, 1 << 23);
	closure_is_builtin(v8, frame.closure);
	closure_contradicts(v8, &frame, 0);
	return site->depth + (bytecode != NULL);
}
