#include "tests/support/unit.h"

#include <zlib.h>

#include "tally/profile/import.h"
#include "tests/support/reimport.h"
#include "tests/unit/proto/stacks.h"

static void what_is_written_reads_back(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 100; round++) {
		const char *format = round % 2 ? "folded" : "pprof";
		g_autoptr(GArray) stacks = stacks_random(random, round % 3 ? 1 : UINT64_C(1) << 45);
		g_autoptr(TallyProfile) profile = stacks_profile(stacks);
		g_autoptr(GBytes) first = stacks_render(profile, format, 0);
		g_autoptr(TallyProfile) again = reimport(format, g_bytes_get_data(first, NULL),
							 g_bytes_get_size(first), NULL);
		g_autofree char *expected = stacks_render_text(profile, "folded", 0);
		g_autofree char *found = stacks_render_text(again, "folded", 0);

		assert_string_equal(found, expected);
		assert_int_equal(tally_profile_total(again, SIDE_MAIN, VALUE_SAMPLES),
				 tally_profile_total(profile, SIDE_MAIN,
						     round % 2 ? VALUE_WEIGHT : VALUE_SAMPLES));
	}
}

static void damaged_files_are_read_or_refused(void **state)
{
	static const char *const seeds[][2] = { { "folded", "tests/fuzz/proto/folded.seeds/lines" },
						{ "pprof", "tests/fuzz/proto/pprof.seeds/plain" } };
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	int outcomes[2] = { 0 };

	for (int round = 0; round < 1000; round++) {
		g_autoptr(TallyProfile) profile = NULL;
		g_autoptr(GError) error = NULL;
		g_autofree char *data = NULL;
		size_t size;

		assert_true(g_file_get_contents(seeds[round % 2][1], &data, &size, NULL));
		data[g_rand_int_range(random, 0, size)] ^= 1 << g_rand_int_range(random, 0, 8);
		if (round % 5 == 0)
			size = g_rand_int_range(random, 0, size);
		profile = reimport(seeds[round % 2][0], data, size, &error);
		assert_true(!profile != !error);
		outcomes[!profile]++;
		reimport_exercise(seeds[round % 2][0], data, size);
	}
	assert_true(outcomes[0] > 100 && outcomes[1] > 100);
}

static void assert_reads(const char *format, const char *data, size_t size, const char *expected)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(TallyProfile) profile = reimport(format, data, size, &error);
	g_autofree char *folded = profile ? stacks_render_text(profile, "folded", 0) : NULL;

	assert_string_equal(folded ?: error->message, expected);
}

static void folded_text_reads_as_people_save_it(void **state)
{
	static const char *const spellings[] = {
		"main;a b 3\nmain;c 2\n",
		"main;a b 3\r\nmain;c 2\r\n",
		"main;a b 3\rmain;c 2\r",
		"\xef\xbb\xbfmain;a b 3\n\xef\xbb\xbfmain;c 2",
		"\n  main;a b \t 3  \n\n \nmain;c\t2\n",
		"# 5 samples of 12\n#title\nmain;a b 3.0\nmain;;c; 2.00\nidle 0\n",
		"main;c 1\nmain;a b 3\nmain;c 1\n",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
		assert_reads("Folded", spellings[i], strlen(spellings[i]),
			     "main;a b 3\nmain;c 2\n");
}

static void a_folded_name_may_end_in_a_number(void **state)
{
	static const char *const cases[][2] = {
		{ "thread 1 30\n", "thread 1 30\n" },
		{ "main 5\nthread 1 30\n", "main 5\nthread 1 30\n" },
		{ "thread 1; 30\nthread 2 40\n", "thread 1 30\nthread 2 40\n" },
		{ "1 30\n2 40\n", "1 30\n2 40\n" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_reads("folded", cases[i][0], strlen(cases[i][0]), cases[i][1]);
}

static void folded_totals_may_pass_64_bits(void **state)
{
	const char *text = "a 18446744073709551615\na 18446744073709551615\n#b 1\n 4\n";

	assert_reads("folded", text, strlen(text), "#b 1\n[no stack] 4\na 36893488147419103230\n");
}

static void pprof_has_inline_frames_addresses_units_and_processes(void **state)
{
	g_autofree char *data = NULL;
	size_t size;

	assert_true(g_file_get_contents("tests/fuzz/proto/pprof.seeds/plain", &data, &size, NULL));
	assert_reads("pprof", data, size,
		     "main;main 20000000\nmain;main;main;x.so+0x388 10000000\n");
}

static void assert_refused(const char *format, const char *text, const char *reason)
{
	g_autoptr(GError) error = NULL;

	assert_null(reimport(format, text, strlen(text), &error));
	assert_error(error, reason);
}

static void mistakes_are_named(void **state)
{
	g_autoptr(GString) deep = g_string_new(NULL);

	for (int i = 0; i <= TALLY_MAX_STACK_DEPTH; i++)
		g_string_append(deep, "f;");
	assert_refused("folded", g_string_append(deep, " 1")->str, "deeper than 1024");
	assert_refused("folded", "a 1\n\nmain;b\n", "line 3: it ends in 'main;b'");
	assert_refused("folded", "a 1.5\n", "'1.5'");
	assert_refused("folded", "a 1.000\n", "'1.000'");
	assert_refused("folded", "a 1,000\n", "'1,000'");
	assert_refused("folded", "a -1\n", "'-1'");
	assert_refused("folded", "a 18446744073709551616\n", "below 2^64");
	assert_refused("folded", "a;b 300 30\na;c 0 10\n", "every line ends in two numbers");
	assert_refused("folded", "", "no samples");
	assert_refused("folded", "\x1f\x8b\x08", "cut short");
	assert_refused("pprof", "main;a 1\n", "not a pprof profile");
	assert_refused("perf", "a 1\n", "format=folded");
	assert_refused(NULL, "a 1\n", "format=folded");
}

static void a_gzip_bomb_is_refused(void **state)
{
	g_autofree Bytef *zeros = g_malloc0(MIB), *member = g_malloc(MIB);
	z_stream stream = {
		.next_in = zeros, .avail_in = MIB, .next_out = member, .avail_out = MIB
	};
	g_autoptr(GByteArray) bomb = g_byte_array_new();
	g_autoptr(GError) error = NULL;

	deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
	assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
	for (int i = 0; i < 1000; i++)
		g_byte_array_append(bomb, member, stream.total_out);
	deflateEnd(&stream);
	assert_null(reimport("pprof", bomb->data, bomb->len, &error));
	assert_error(error, "once decompressed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_written_reads_back),
		cmocka_unit_test(damaged_files_are_read_or_refused),
		cmocka_unit_test(folded_text_reads_as_people_save_it),
		cmocka_unit_test(a_folded_name_may_end_in_a_number),
		cmocka_unit_test(folded_totals_may_pass_64_bits),
		cmocka_unit_test(pprof_has_inline_frames_addresses_units_and_processes),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(a_gzip_bomb_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
