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

static void decimals_are_kept_as_millionths(void **state)
{
	const char *text = "a 2\nb 0.25\nc 1.5e1\n";

	assert_reads(NULL, text, strlen(text), "a 2000000\nb 250000\nc 15000000\n");
}

static void a_stack_that_is_too_deep_keeps_its_inner_frames(void **state)
{
	g_autoptr(GString) deep = g_string_new("main;"), kept = g_string_new("[truncated];");

	for (int i = 1; i < TALLY_MAX_STACK_DEPTH; i++) {
		g_string_append(deep, "f;");
		g_string_append(kept, "f;");
	}
	g_string_append(deep, "leaf 7\n");
	assert_reads(NULL, deep->str, deep->len, g_string_append(kept, "leaf 7\n")->str);
}

/* Names with spaces and brackets, each choice of columns, and either line end. */
static void perf_script_text_gives_back_random_stacks(void **state)
{
	static const char *const comms[] = { "app", "Web Content", "kworker/0:1", "worker 12" };
	static const char *const ids[] = { "71", "71/72", "71 [003]", "71/72 [003]" };
	static const char *const names[] = { "main", "a::b<c, d>", "run", "LazyCompile:*f x.js:1" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 300; round++) {
		const char *comm = comms[g_rand_int(random) % 4], *end = round % 2 ? "\n" : "\r\n";
		g_autoptr(GString) text = g_string_new(NULL), folded = g_string_new(NULL);
		unsigned period = g_rand_int_range(random, 1, 1000000);

		g_string_printf(text, "%s %s 10.%06d: %10u cpu-clock: %s", comm,
				ids[g_rand_int(random) % 4], round, period, end);
		for (int depth = g_rand_int_range(random, 1, 9); depth; depth--) {
			const char *name = names[g_rand_int(random) % 4];

			g_string_append_printf(text, "\t%16x %s%s (/usr/bin/my app)%s",
					       g_rand_int(random), name, round % 3 ? "+0x1f" : "",
					       end);
			g_string_prepend_c(g_string_prepend(folded, name), ';');
		}
		g_string_append_printf(g_string_prepend(folded, comm), " %u\n", period);
		assert_reads(NULL, text->str, text->len, folded->str);
	}
}

static void assert_refused(const char *format, const char *text, const char *reason)
{
	g_autoptr(GError) error = NULL;

	assert_null(reimport(format, text, strlen(text), &error));
	assert_error(error, reason);
}

static void mistakes_are_named(void **state)
{
	assert_refused("folded", "a 1\n\nmain;b\n", "line 3: it ends in 'main;b'");
	assert_refused("folded", "a 1.000\n", "one or a thousand");
	assert_refused("folded", "a 1,000\n", "'1,000'");
	assert_refused("folded", "a -1\n", "'-1'");
	assert_refused("folded", "a 18446744073709551616\n", "from 0 to 2^64");
	assert_refused("folded", "a;b 300 30\na;c 0 10\n", "every line ends in two numbers");
	assert_refused("folded", "", "no samples");
	assert_refused("folded", "\x1f\x8b\x08", "cut short");
	assert_refused("pprof", "main;a 1\n", "not a pprof profile");
	assert_refused("perf", "a 1\n", "format=folded");
	assert_refused(NULL, "main;a 1main;b 2main;c 3", "curl -d");
	assert_refused(NULL, "PERFILE2h", "tally-agent report perf.data");
	assert_refused("folded", "{\"nodes\":[{\"callFrame\":{}}]} 1\n", ".cpuprofile");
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
		cmocka_unit_test(decimals_are_kept_as_millionths),
		cmocka_unit_test(a_stack_that_is_too_deep_keeps_its_inner_frames),
		cmocka_unit_test(perf_script_text_gives_back_random_stacks),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(a_gzip_bomb_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
