/*
 * A Method points to its body, the ConstMethod, which is followed by the bytecode and the table of
 * lines. The body points to its class's constant pool, which is followed by pointers to Symbols.
 */
#include "agent/runtimes/hotspot/method.h"

#include <stdatomic.h>

#include "agent/files/memory.h"

#define MAX_SYMBOL_BYTES 512
#define USUAL_SYMBOL_BYTES 96
#define MAX_LINES_BYTES 8192
#define HAS_LINES 1
#define WIDE_LINE_STEP 0xff

enum { METHOD_NAME, CLASS_NAME, SOURCE_NAME, NAMES };

struct reading {
	struct jvm *jvm;
	struct method method;
	uint64_t pool, name_index;
	uint64_t symbols[NAMES];
	char names[NAMES][MAX_SYMBOL_BYTES];
	uint8_t lines[MAX_LINES_BYTES];
};

static atomic_uint_fast64_t n_methods;

static struct memory_range field_range(const struct jvm *jvm, enum jvm_field field, uint64_t object,
				       uint64_t *value)
{
	*value = 0;
	return (struct memory_range){ object + jvm->layout.fields[field].at,
				      jvm->layout.fields[field].size, value };
}

static struct memory_range pool_entry(const struct reading *reading, uint64_t index,
				      uint64_t *value)
{
	return (struct memory_range){ reading->pool + reading->jvm->layout.sizes[TYPE_POOL] +
					      index * sizeof(*value),
				      sizeof(*value), value };
}

static void expect(struct reading *reading, enum jvm_field field, uint64_t object, uint64_t value)
{
	const struct jvm_layout *layout = &reading->jvm->layout;

	cookie_add(&reading->method.cookie, object + layout->fields[field].at, value,
		   layout->fields[field].size);
}

static bool read_body(struct reading *reading, uint64_t address)
{
	const struct jvm_layout *layout = &reading->jvm->layout;
	uint64_t body = jvm_read_field(reading->jvm->pid, layout, FIELD_METHOD_BODY, address);
	uint8_t copy[MAX_JVM_OBJECT_BYTES];
	size_t size = layout->sizes[TYPE_BODY];

	if (!body || body % sizeof(body) || !memory_read(reading->jvm->pid, body, copy, size))
		return false;
	uint64_t whole = jvm_field(layout, FIELD_BODY_WORDS, copy, size) * sizeof(body);
	uint64_t code_size = (uint16_t)jvm_field(layout, FIELD_BODY_CODE_SIZE, copy, size);

	reading->pool = jvm_field(layout, FIELD_BODY_POOL, copy, size);
	reading->name_index = jvm_field(layout, FIELD_BODY_NAME_INDEX, copy, size);
	reading->method.bytecode = body + size;
	reading->method.bytecode_size = code_size;
	if (jvm_field(layout, FIELD_BODY_FLAGS, copy, size) & HAS_LINES)
		reading->method.lines_size = MIN(whole - size - code_size, MAX_LINES_BYTES);
	expect(reading, FIELD_METHOD_BODY, address, body);
	expect(reading, FIELD_BODY_POOL, body, reading->pool);
	expect(reading, FIELD_BODY_NAME_INDEX, body, reading->name_index);
	return whole >= size + code_size && reading->pool && reading->name_index;
}

/* The index of the source file's name moved from the class to the pool in version 15. */
static bool find_symbols(struct reading *reading)
{
	const struct jvm *jvm = reading->jvm;
	const struct method *method = &reading->method;
	uint64_t class, source;
	struct memory_range in_pool[] = {
		field_range(jvm, FIELD_POOL_CLASS, reading->pool, &class),
		field_range(jvm, FIELD_POOL_SOURCE_INDEX, reading->pool, &source),
		pool_entry(reading, reading->name_index, &reading->symbols[METHOD_NAME]),
		{ method->bytecode + method->bytecode_size, method->lines_size, reading->lines },
	};

	if (!memory_read_ranges(jvm->pid, in_pool, G_N_ELEMENTS(in_pool)) || !class)
		return false;
	if (jvm->layout.fields[FIELD_CLASS_SOURCE_INDEX].size)
		source = jvm_read_field(jvm->pid, &jvm->layout, FIELD_CLASS_SOURCE_INDEX, class);

	struct memory_range in_class[] = {
		field_range(jvm, FIELD_CLASS_NAME, class, &reading->symbols[CLASS_NAME]),
		pool_entry(reading, source, &reading->symbols[SOURCE_NAME]),
	};

	if (!memory_read_ranges(jvm->pid, in_class, source ? 2 : 1))
		return false;
	expect(reading, FIELD_POOL_CLASS, reading->pool, class);
	expect(reading, FIELD_CLASS_NAME, class, reading->symbols[CLASS_NAME]);
	return reading->symbols[METHOD_NAME] && reading->symbols[CLASS_NAME];
}

/* `start` is a copy of the Symbol's first bytes. A name that is too long is cut. */
static bool take_symbol(const struct jvm *jvm, uint64_t address, const uint8_t *start, char *name)
{
	uint64_t at = jvm->layout.fields[FIELD_SYMBOL_TEXT].at;
	size_t length = jvm_field(&jvm->layout, FIELD_SYMBOL_LENGTH, start, USUAL_SYMBOL_BYTES);

	length = MIN(length, MAX_SYMBOL_BYTES - 1);
	if (at + length <= USUAL_SYMBOL_BYTES)
		memcpy(name, start + at, length);
	else if (!memory_read(jvm->pid, address + at, name, length))
		return false;
	name[length] = '\0';
	for (size_t i = 0; i < length; i++)
		if (g_ascii_iscntrl(name[i]))
			return false;
	return length;
}

static bool read_names(struct reading *reading)
{
	const struct jvm_layout *layout = &reading->jvm->layout;
	size_t count = reading->symbols[SOURCE_NAME] ? NAMES : SOURCE_NAME;
	uint8_t starts[NAMES][USUAL_SYMBOL_BYTES];
	struct memory_range ranges[NAMES];

	for (size_t i = 0; i < count; i++)
		ranges[i] =
			(struct memory_range){ reading->symbols[i], sizeof(starts[i]), starts[i] };
	if (!memory_read_ranges(reading->jvm->pid, ranges, count))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!take_symbol(reading->jvm, reading->symbols[i], starts[i], reading->names[i]))
			return false;

	/*
	 * The hash is random, and has 16 bits. Newer versions keep a count of references below it.
	 */
	unsigned below = layout->fields[FIELD_SYMBOL_HASH].size > 2 ? 2 : 0;
	uint64_t hash =
		jvm_field(layout, FIELD_SYMBOL_HASH, starts[CLASS_NAME], USUAL_SYMBOL_BYTES);

	cookie_add(&reading->method.cookie,
		   reading->symbols[CLASS_NAME] + layout->fields[FIELD_SYMBOL_HASH].at + below,
		   (uint16_t)(hash >> 8 * below), 2);
	return true;
}

/* A hidden class's name ends in an address, and a lambda's in a counter. Hosts differ in both. */
static void cut_instance_suffix(char *class)
{
	char *address = strstr(class, "+0x"), *lambda = strstr(class, "$$Lambda$");

	if (address)
		*address = '\0';
	if (lambda)
		lambda[strlen("$$Lambda")] = '\0';
}

struct line_reader {
	const struct jvm *jvm;
	struct cursor cursor;
	uint32_t offset, line;
};

static uint32_t take_signed(struct line_reader *reader)
{
	uint32_t number = jvm_take_number(reader->jvm, &reader->cursor);

	return number >> 1 ^ -(number & 1);
}

static bool next_line(struct line_reader *reader)
{
	uint8_t step = cursor_u8(&reader->cursor);

	reader->offset += step == WIDE_LINE_STEP ? take_signed(reader) : step >> 3U;
	reader->line += step == WIDE_LINE_STEP ? take_signed(reader) : step & 7U;
	return step && !reader->cursor.failed;
}

/* Finds the first line, and leaves out the other tables that follow that of the lines. */
static void measure_lines(struct reading *reading)
{
	struct method *method = &reading->method;
	struct line_reader reader = { reading->jvm,
				      cursor_over(reading->lines, method->lines_size) };

	while (next_line(&reader))
		if (!method->first_line || reader.line < method->first_line)
			method->first_line = reader.line;
	method->lines_size -= reader.cursor.left;
}

static struct method *keep(struct reading *reading)
{
	char *class = reading->names[CLASS_NAME];
	const char *source = reading->names[SOURCE_NAME], *slash = strrchr(class, '/');
	int package_length = slash && source[0] ? (int)(slash + 1 - class) : 0;
	g_autofree char *file = g_strdup_printf("%.*s%s", package_length, class, source);

	cut_instance_suffix(class);

	g_autofree char *name =
		g_strjoin(".", g_strdelimit(class, "/", '.'), reading->names[METHOD_NAME], NULL);
	size_t name_size = strlen(name) + 1, file_size = strlen(file) + 1;
	struct method *method =
		arena_allocate(&reading->jvm->arena, sizeof(*method) + name_size + file_size +
							     reading->method.lines_size);
	char *room = (char *)(method + 1);

	*method = reading->method;
	method->serial = ++n_methods;
	method->name = memcpy(room, name, name_size);
	method->file = memcpy(room + name_size, file, file_size);
	method->lines = memcpy(room + name_size + file_size, reading->lines, method->lines_size);
	return method;
}

struct method *method_cached(const struct jvm *jvm, uint64_t address)
{
	struct method *method = g_hash_table_lookup(jvm->methods, GSIZE_TO_POINTER(address));

	return method && !method->cookie.is_stale ? method : NULL;
}

struct method *method_at(struct jvm *jvm, uint64_t address)
{
	struct method *method = g_hash_table_lookup(jvm->methods, GSIZE_TO_POINTER(address));

	if (method && !method->cookie.is_stale)
		return method;
	/* A sample from before the change was noticed may be of either method. */
	if ((method && jvm->sample_ns < method->cookie.read_ns) || !address ||
	    address % sizeof(address))
		return NULL;
	struct reading reading = { jvm, { cookie_new() } };

	if (!read_body(&reading, address) || !find_symbols(&reading) || !read_names(&reading))
		return NULL;
	measure_lines(&reading);
	method = keep(&reading);
	g_hash_table_insert(jvm->methods, GSIZE_TO_POINTER(address), method);
	return method;
}

/* The table is in the order of the source, and not of the bytecode. */
uint32_t method_line(const struct jvm *jvm, const struct method *method, uint32_t offset)
{
	struct line_reader reader = { jvm, cursor_over(method->lines, method->lines_size) };
	uint32_t nearest = 0, line = 0;

	while (offset < method->bytecode_size && next_line(&reader))
		if (reader.offset <= offset && reader.offset >= nearest) {
			nearest = reader.offset;
			line = reader.line;
		}
	return line;
}
