/*
 * JSON that jansson cannot hold travels inside it as a string that starts with the byte 0xff.
 * No other string can, since jansson's are UTF-8.
 */
#include "tally/base/json.h"

#include <malloc.h>
#include <math.h>
#include <string.h>

#include "tally/base/text.h"

#define VERBATIM '\xff'

static _Thread_local struct {
	size_t room_bytes;
	bool applies, passed;
} limit;

static bool take_room(size_t bytes)
{
	if (!limit.applies)
		return true;
	limit.passed |= bytes > limit.room_bytes;
	limit.room_bytes -= MIN(bytes, limit.room_bytes);
	return !limit.passed;
}

/* With malloc's own header, which is much of a small value. */
static size_t block_bytes(void *block)
{
	return block ? malloc_usable_size(block) + sizeof(size_t) : 0;
}

static void *allocate(size_t size)
{
	void *block = limit.passed ? NULL : malloc(size);

	if (limit.applies && !take_room(block_bytes(block)))
		g_clear_pointer(&block, free);
	return block;
}

static void release(void *block)
{
	if (limit.applies)
		limit.room_bytes += block_bytes(block);
	free(block);
}

__attribute__((constructor)) static void count_allocations(void)
{
	json_set_alloc_funcs(allocate, release);
}

void tally_json_limit_begin(size_t max_bytes)
{
	limit.room_bytes = MIN(max_bytes, SIZE_MAX / 2);
	limit.applies = true;
}

bool tally_json_limit_end(void)
{
	bool passed = limit.passed;

	limit.applies = limit.passed = false;
	return !passed;
}

json_t *tally_json_verbatim(const char *json, size_t length)
{
	g_autofree char *marked = g_malloc(length + 1);

	marked[0] = VERBATIM;
	memcpy(marked + 1, json, length);
	return json_stringn_nocheck(marked, length + 1);
}

static const char *verbatim_of(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && text[0] == VERBATIM ? text + 1 : NULL;
}

json_t *tally_json_sum(i128 value)
{
	if (value >= INT64_MIN && value <= INT64_MAX)
		return json_integer((json_int_t)value);

	struct tally_digits digits = tally_digits(value);

	return tally_json_verbatim(digits.text, strlen(digits.text));
}

i128 tally_json_sum_value(const json_t *value)
{
	const char *text = verbatim_of(value);
	u128 size = 0;

	if (!text)
		return json_integer_value(value);
	for (const char *at = text + (*text == '-'); g_ascii_isdigit(*at); at++)
		size = size * 10 + (unsigned)(*at - '0');
	return (i128)(*text == '-' ? -size : size);
}

json_t *tally_json_text(const char *bytes)
{
	json_t *value = bytes ? json_string(bytes) : json_null();

	if (value || limit.passed)
		return value;

	g_autofree char *text = tally_text_utf8(bytes);

	return json_string(text);
}

json_t *tally_json_real(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

json_t *tally_json_time(int64_t unix_ns)
{
	return json_string(tally_time_text(unix_ns).text);
}

static int append(const char *text, size_t length, void *out)
{
	if (!take_room(length))
		return -1;
	g_string_append_len(out, text, (gssize)length);
	return 0;
}

static void dump_scalar(GString *out, const json_t *value)
{
	const char *verbatim = verbatim_of(value);

	if (verbatim)
		append(verbatim, strlen(verbatim), out);
	else
		json_dump_callback(value, append, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

/* A depth below 0 means that all goes on one line. */
static void break_line(GString *out, int depth)
{
	if (depth >= 0)
		g_string_append_printf(out, "\n%*s", 2 * depth, "");
}

static void dump(GString *out, const json_t *value, int depth);

static void dump_object(GString *out, const json_t *object, int depth)
{
	int inner = depth < 0 ? depth : depth + 1;
	const char *key;
	json_t *member;
	bool first = true;

	g_string_append_c(out, '{');
	json_object_foreach ((json_t *)object, key, member) {
		g_autoptr(json_t) name = tally_json_text(key);

		if (!first)
			g_string_append_c(out, ',');
		first = false;
		break_line(out, inner);
		dump_scalar(out, name);
		g_string_append(out, depth < 0 ? ":" : ": ");
		dump(out, member, inner);
	}
	if (!first)
		break_line(out, depth);
	g_string_append_c(out, '}');
}

static void dump_array(GString *out, const json_t *array, int depth)
{
	bool tall = depth >= 0 && json_is_object(json_array_get(array, 0));

	g_string_append_c(out, '[');
	for (size_t i = 0; i < json_array_size(array); i++) {
		if (i)
			g_string_append_c(out, ',');
		break_line(out, tall ? depth + 1 : -1);
		dump(out, json_array_get(array, i), tall ? depth + 1 : -1);
	}
	break_line(out, tall ? depth : -1);
	g_string_append_c(out, ']');
}

static void dump(GString *out, const json_t *value, int depth)
{
	if (limit.passed)
		return;
	if (json_is_object(value))
		dump_object(out, value, depth);
	else if (json_is_array(value))
		dump_array(out, value, depth);
	else
		dump_scalar(out, value);
}

void tally_json_dump(GString *out, const json_t *value, bool indented)
{
	dump(out, value, indented ? 0 : -1);
	g_string_append_c(out, '\n');
}
