/* V8's heap comes through __wrap_memory_read and __wrap_memory_read_ranges. */
#include "agent/runtimes/v8/positions.h"
#include "agent/runtimes/v8/text.h"
#include "tally/base/units.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/fake_v8.h"

#define ROUNDS 300
#define INLINED_PC (FAKE_PROCESS_BASE + FAKE_INLINED_PC)

enum { TWO_BYTE = 0, JOINED = 1, SLICED = 3, THIN = 5, ONE_BYTE = 8 };

static void optimised_code_has_its_inlined_functions_and_their_lines(void **state)
{
	fake_v8_reset();

	const struct js_site *site = js_site_at(fake_v8_open(), INLINED_PC, true);

	assert_int_equal(site->depth, 2);
	assert_string_equal(site->scopes[0].function->name, "app.inner");
	assert_int_equal(site->scopes[0].function->first_line, 5);
	assert_int_equal(site->scopes[0].line, 6);
	assert_string_equal(site->scopes[1].function->name, "app.outer");
	assert_string_equal(site->scopes[1].function->script->path, "/srv/app.js");
	assert_int_equal(site->scopes[1].line, 3);
	assert_int_equal(js_site_at(fake_v8_open(), INLINED_PC - 1, true)->depth, 1);
	assert_null(js_site_at(fake_v8_open(), FAKE_PROCESS_BASE + FAKE_FREE, true)->code);
}

static void a_name_outlasts_its_closure_but_not_its_bytecode(void **state)
{
	struct js_frame frame = { 0, fake_v8_word(FAKE_CLOSURE), fake_v8_word(FAKE_BYTECODE) };

	fake_v8_reset();

	struct v8 *v8 = fake_v8_open();

	assert_string_equal(bytecode_at(v8, frame.bytecode, &frame)->function->name, "app.outer");
	fake_v8_put(FAKE_CLOSURE + 32, fake_v8_word(FAKE_INNER));
	v8_begin_sample(v8, tally_monotonic_ns());
	assert_string_equal(bytecode_at(v8, frame.bytecode, &frame)->function->name, "app.outer");
	/* The closure that is there now is not taken for the frame's. */
	fake_v8_put(FAKE_OUTER + 8, 0);
	v8_begin_sample(v8, tally_monotonic_ns());
	assert_null(bytecode_at(v8, frame.bytecode, &frame));
}

/* Writes a string of a random form at `*next`, and appends its text. */
static uint64_t put_any_string(GRand *random, size_t *next, int depth, GString *text)
{
	static const gunichar2 wide[] = { 'x', 0x3b1, 0x3b2, 0xe9 };
	size_t object = (*next += 32) - 32, start = text->len;
	int form = g_rand_int_range(random, 0, depth ? 6 : 3);

	if (form == 0) {
		fake_v8_put_string(object, ONE_BYTE, 3, "ab\xe9");
		g_string_append(text, "abé");
	} else if (form == 1) {
		fake_v8_put_string(object, TWO_BYTE, 4, wide);
		g_string_append(text, "xαβé");
	} else if (form == 2) {
		bool is_slice = g_rand_boolean(random);

		fake_v8_put_string(object, is_slice ? SLICED : THIN, is_slice ? 2 : 4, NULL);
		fake_v8_put(object + 16, fake_v8_word(*next));
		fake_v8_put(object + 24, 1ULL << 32);
		fake_v8_put_string((*next += 32) - 32, TWO_BYTE, 4, wide);
		g_string_append(text, is_slice ? "αβ" : "xαβé");
	} else {
		fake_v8_put(object + 16, put_any_string(random, next, depth - 1, text));
		fake_v8_put(object + 24, put_any_string(random, next, depth - 1, text));
		fake_v8_put_string(object, JOINED, g_utf8_strlen(text->str + start, -1), NULL);
	}
	return fake_v8_word(object);
}

static void every_form_of_string_is_read(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < ROUNDS; round++) {
		g_autoptr(GString) expected = g_string_new(NULL);

		fake_v8_reset();

		uint64_t string = put_any_string(random, &(size_t){ FAKE_FREE }, 4, expected);
		g_autofree char *text = text_read(fake_v8_open(), string);

		assert_string_equal(text, expected->str);
	}
}

static void append_zigzag(GString *table, int64_t value)
{
	uint64_t rest = value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;

	for (; rest >> 7; rest >>= 7)
		g_string_append_c(table, 0x80 | rest);
	g_string_append_c(table, rest);
}

static void a_table_gives_the_position_of_each_offset(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	g_autoptr(GString) table = g_string_new(NULL);
	int64_t at = -1, packed = 0, before = -1;

	for (int round = 0; round < ROUNDS; round++) {
		int32_t step = g_rand_int_range(random, 2, 300);
		int64_t offset = g_rand_int_range(random, 0, 1 << 29), inlining = round % 5 - 1;
		int64_t next = (offset + 1) << 1 | (inlining + 1) << 31;

		append_zigzag(table, g_rand_boolean(random) ? step : -step - 1);
		append_zigzag(table, next - packed);
		at += step;
		packed = next;

		struct cursor cursor = cursor_over(table->str, table->len);

		assert_int_equal(positions_find(cursor, at).offset, offset);
		assert_int_equal(positions_find(cursor, at).inlining, inlining);
		assert_int_equal(positions_find(cursor, at - 1).offset, before);
		before = offset;
	}
}

static void damage_is_survived(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	unsigned n_whole = 0;

	for (int round = 0; round < 10 * ROUNDS; round++) {
		fake_v8_reset();
		for (int i = 0; i < round % 30; i++)
			fake_process_memory[g_rand_int_range(random, 0, FAKE_FREE)] =
				g_rand_int(random);
		n_whole += fake_v8_exercise() == 3;
	}
	assert_in_range(n_whole, ROUNDS, 9 * ROUNDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(optimised_code_has_its_inlined_functions_and_their_lines),
		cmocka_unit_test(a_name_outlasts_its_closure_but_not_its_bytecode),
		cmocka_unit_test(every_form_of_string_is_read),
		cmocka_unit_test(a_table_gives_the_position_of_each_offset),
		cmocka_unit_test(damage_is_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
