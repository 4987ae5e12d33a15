#include "tally/base/units.h"
#include "tests/support/unit.h"

static void durations_read_as_people_write_them(void **state)
{
	static const struct {
		const char *text;
		int64_t ms;
	} cases[] = { { "250ms", 250 }, { "1.5s", 1500 }, { "10", 10000 },     { "1h30m", 5400000 },
		      { "2 S", 2000 },	{ ".5", 500 },	  { "1w", 604800000 }, { "0", 0 } };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		int64_t ns = -1;

		assert_true(tally_parse_duration(cases[i].text, &ns, NULL));
		assert_int_equal(ns, cases[i].ms * NS_PER_MS);
	}
}

static void doubtful_durations_are_refused(void **state)
{
	static const char *const cases[] = {
		"",    "s",	"-1s",	  "1h30", "1,5s",
		"1e3", "1.2.3", "99999w", "1 2",  "99999999999999999999999999"
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		GError *error = NULL;
		int64_t ns;

		assert_false(tally_parse_duration(cases[i], &ns, &error));
		assert_error(error, cases[i]);
	}
}

static void sizes_are_powers_of_1024(void **state)
{
	uint64_t bytes = 0;

	assert_true(tally_parse_size("1.5GiB", &bytes, NULL));
	assert_int_equal(bytes, 1536 * MIB);
	assert_true(tally_parse_size("64 kb", &bytes, NULL));
	assert_int_equal(bytes, 65536);
	assert_false(tally_parse_size("20X", &bytes, NULL));
	assert_false(tally_parse_size("99999999T", &bytes, NULL));
}

static void every_form_of_a_time_agrees(void **state)
{
	static const char *const forms[] = { "-15m",
					     "now-900s",
					     "1767225600",
					     "2026-01-01T00:00:00Z",
					     "2026-01-01t02:00:00+02:00",
					     "2026-01-01T02:00:00 02:00" };
	const int64_t then_ns = 1767225600 * NS_PER_S, now_ns = then_ns + 900 * NS_PER_S;
	GError *error = NULL;
	int64_t ns = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
		assert_true(tally_parse_time(forms[i], now_ns, &ns, NULL));
		assert_int_equal(ns, then_ns);
	}
	assert_false(tally_parse_time("1767225600000", now_ns, &ns, &error));
	assert_error(error, "not milliseconds");
	assert_false(tally_parse_time("2026-01-01T00:00:00", now_ns, &ns, &error));
	assert_error(error, "is not a time");
}

static void what_is_written_reads_back(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int i = 0; i < 2000; i++) {
		int64_t ms = (int64_t)g_rand_double_range(random, 1, 4e12), ns = 0;
		int64_t duration_ns = MAX(1, (ms * 1000) >> g_rand_int_range(random, 0, 50));

		assert_true(tally_parse_time(tally_time_text(ms * NS_PER_MS).text, 0, &ns, NULL));
		assert_in_range(ns, ms * NS_PER_MS - NS_PER_US, ms * NS_PER_MS);
		assert_true(tally_parse_duration(tally_duration_text(duration_ns).text, &ns, NULL));
		assert_in_range(ns, duration_ns - duration_ns / 100,
				duration_ns + duration_ns / 100);
	}
}

static void digits_go_past_64_bits(void **state)
{
	assert_string_equal(tally_digits((i128)1 << 64).text, "18446744073709551616");
	assert_string_equal(tally_digits(0).text, "0");
	assert_string_equal(tally_digits_grouped(-1234567).text, "-1,234,567");
	assert_string_equal(tally_digits_grouped((i128)((u128)1 << 127)).text,
			    "-170,141,183,460,469,231,731,687,303,715,884,105,728");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_read_as_people_write_them),
		cmocka_unit_test(doubtful_durations_are_refused),
		cmocka_unit_test(sizes_are_powers_of_1024),
		cmocka_unit_test(every_form_of_a_time_agrees),
		cmocka_unit_test(what_is_written_reads_back),
		cmocka_unit_test(digits_go_past_64_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
