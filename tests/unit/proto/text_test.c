/* Users' text on its way to a terminal, JSON and a metric. */
#include <math.h>

#include "tally/base/json.h"
#include "tally/base/text.h"
#include "tally/http/metrics.h"
#include "tests/support/unit.h"

static void a_terminal_gets_no_control_character(void **state)
{
	g_autofree char *text = tally_text_printable("é\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae!");

	assert_string_equal(text, "é\\x1b[2J\\x0a\\xff\\xc2\\x9b\\xe2\\x80\\xae!");
}

static void any_bytes_become_json(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int i = 0; i < 3000; i++) {
		char bytes[8] = { 0 };

		for (size_t j = 0; j < sizeof(bytes) - 1; j++)
			bytes[j] = (char)g_rand_int_range(random, 1, 256);

		g_autoptr(json_t) value = json_pack("[o]", tally_json_text(bytes));
		g_autoptr(GString) text = g_string_new(NULL);

		tally_json_dump(text, value, i % 2);

		g_autoptr(json_t) again = json_loads(text->str, 0, NULL);

		assert_true(json_equal(value, again));
	}
}

static void json_holds_sums_past_64_bits(void **state)
{
	i128 big = -((i128)1 << 70);
	g_autoptr(json_t) value = json_pack("{s:o,s:[o,o]}", "big", tally_json_sum(big), "rest",
					    tally_json_sum(7), tally_json_real(NAN));
	g_autoptr(GString) text = g_string_new(NULL);

	tally_json_dump(text, value, false);
	assert_string_equal(text->str, "{\"big\":-1180591620717411303424,\"rest\":[7,null]}\n");
	assert_true(tally_json_sum_value(json_object_get(value, "big")) == big);
}

static void a_label_cannot_end_its_metric(void **state)
{
	g_autoptr(GString) out = g_string_new(NULL);

	tally_metric_value(out, "m", 2, "a", "\"} 1\n", "b", "", NULL);
	tally_metric_value(out, "unknown", NAN, NULL);
	assert_string_equal(out->str, "m{a=\"\\\"} 1\\\\x0a\",b=\"\"} 2\n");
}

static void only_a_near_name_is_suggested(void **state)
{
	static const char *const names[] = { "cycles", "instructions", "from", NULL };

	assert_string_equal(tally_text_nearest("cylces", names), "cycles");
	assert_string_equal(tally_text_nearest("form", names), "from");
	assert_null(tally_text_nearest("banana", names));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_terminal_gets_no_control_character),
		cmocka_unit_test(any_bytes_become_json),
		cmocka_unit_test(json_holds_sums_past_64_bits),
		cmocka_unit_test(a_label_cannot_end_its_metric),
		cmocka_unit_test(only_a_near_name_is_suggested),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
