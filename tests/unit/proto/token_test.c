#include "proto/http/token.h"

#include "tests/support/unit.h"

static void a_file_reads_the_same_however_it_was_saved(void **state)
{
	static const char *const before[] = { "",   " \t",	    "\xef\xbb\xbf",
					      "\n", "# a note\r\n", "#x\n" };
	static const char *const after[] = { "\n", "\r\n", "\r", "  \n", "\r\n\r\n" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (unsigned round = 0; round < 1000; round++) {
		g_autoptr(GString) file = g_string_new(NULL), expected = g_string_new(NULL);

		for (int n = g_rand_int_range(random, 1, 5); n; n--) {
			char token[8] = "t";

			for (int i = 1, length = g_rand_int_range(random, 1, 8); i < length; i++)
				token[i] = (char)g_rand_int_range(random, '!', '~' + 1);
			g_string_append(file, before[g_rand_int(random) % G_N_ELEMENTS(before)]);
			g_string_append(file, token);
			g_string_append(file, after[g_rand_int(random) % G_N_ELEMENTS(after)]);
			g_string_append_printf(expected, "%s%s", expected->len ? " " : "", token);
		}

		g_auto(GStrv) tokens = token_parse(file->str, file->len, "file", NULL);
		g_autofree char *joined = g_strjoinv(" ", tokens);

		assert_string_equal(joined, expected->str);
	}
}

static void a_bad_file_is_refused_with_its_fault(void **state)
{
	GError *error = NULL;

	assert_null(token_parse("", 0, "file", &error));
	assert_error(error, "holds no token");
	assert_null(token_parse("#old\n\n", 6, "file", &error));
	assert_error(error, "holds no token");
	assert_null(token_parse("a\nb c\n", 6, "file", &error));
	assert_error(error, "bad line 2");
	assert_null(token_parse("a\0b\0", 4, "file", &error));
	assert_error(error, "UTF-16");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
		cmocka_unit_test(a_bad_file_is_refused_with_its_fault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
