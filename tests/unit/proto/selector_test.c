#include "tally/base/selector.h"
#include "tests/support/unit.h"

static bool accepts(const char *text, const char *name, const char *value)
{
	g_autoptr(TallySelector) selector = tally_selector_parse(text, NULL);

	assert_non_null(selector);
	return tally_selector_accepts(selector, name, value);
}

static void braces_and_quotes_are_optional(void **state)
{
	static const char *const forms[] = { "host=web-1,comm=~python.*",
					     "{host=\"web-1\", comm=~\"python.*\"}",
					     "{\"host\"=\"web-1\", \"comm\" =~\"python.*\"}",
					     " { host = 'web-1' , comm =~ `python.*` , } " };

	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
		assert_true(accepts(forms[i], "host", "web-1"));
		assert_false(accepts(forms[i], "host", "web-10"));
		assert_true(accepts(forms[i], "comm", "python3"));
		assert_false(accepts(forms[i], "comm", "ipython"));
	}
}

static void a_pattern_matches_the_whole_value(void **state)
{
	assert_false(accepts("comm=~a|b", "comm", "ab"));
	assert_false(accepts("comm=~a", "comm", "a\n"));
	assert_true(accepts("comm=~a{1,3},host=x", "comm", "aaa"));
	assert_true(accepts("comm=~\"\\\\d\\d\"", "comm", "42"));
	assert_true(accepts("comm=~.*", "comm", "\xff\n"));
	assert_true(accepts("comm!~a.*,comm!=b", "comm", "c"));
	assert_false(accepts("comm!~a.*,comm!=b", "comm", "b"));
}

static void escapes_are_those_of_prometheus(void **state)
{
	assert_true(accepts("a='\\a\\b\\f\\v\\101\\u00fc\\U0001f600'", "a", "\a\b\f\vAü😀"));
	assert_true(accepts("a=`\\n`", "a", "\\n"));
	assert_true(accepts("a='\\q\\u12\\400\\ud800'", "a", "\\q\\u12\\400\\ud800"));
	assert_true(accepts("a=~'.*\\bweb\\b.*'", "a", "eu-web-1"));
	/* As the dashboard writes a byte that is not text. */
	assert_true(accepts("a=~\"\\\\\\xff.\"", "a", "\xff\xfe"));
	assert_false(accepts("a=~\"\\xff\"", "a", "\xfe"));
}

static void a_written_term_accepts_what_its_original_did(void **state)
{
	static const char *const operators[] = { "=", "!=", "=~", "!~" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 2000; round++) {
		char value[6] = "";

		for (int i = 0; i < 5; i++)
			value[i] = "ab\\\"',}.\n\xff"[g_rand_int_range(random, 0, 11)];

		g_autofree char *text = g_strdup_printf("a%s`%s`", operators[round % 4], value);
		g_autoptr(TallySelector) selector = tally_selector_parse(text, NULL);
		g_autoptr(GString) written = g_string_new(NULL);

		if (!selector)
			continue;
		tally_selector_write_term(written, selector, 0, "b");
		assert_int_equal(accepts(written->str, "b", value), accepts(text, "a", value));
		assert_int_equal(accepts(written->str, "b", "ab"), accepts(text, "a", "ab"));
	}
}

static void a_missing_label_is_empty(void **state)
{
	g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(TallySelector) absent = tally_selector_parse("zone=,comm=x", NULL);
	g_autoptr(TallySelector) present = tally_selector_parse("zone!=", NULL);
	const char *const of_samples[] = { "comm", NULL };

	assert_true(tally_selector_matches_source(absent, labels, of_samples));
	assert_false(tally_selector_matches_source(present, labels, of_samples));
	assert_true(tally_selector_narrows_samples(absent, of_samples));
	assert_false(tally_selector_narrows_samples(present, of_samples));
}

static void mistakes_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "host", "expected =, !=" },	      { "host==a", "expected =, !=" },
		{ "=a", "a label's name" },	      { "a=\"b", "closing quote" },
		{ "{a=b", "closing brace" },	      { "a=\"b\"c", "a comma" },
		{ "a=~x)|(y", "regular expression" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		GError *error = NULL;

		assert_null(tally_selector_parse(cases[i][0], &error));
		assert_error(error, cases[i][1]);
	}
}

static void any_value_can_be_quoted(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (int i = 0; i < 2000; i++) {
		g_autoptr(GString) text = g_string_new("{comm=\"");
		char value[7] = { 0 };

		for (size_t j = 0; j < sizeof(value) - 1; j++) {
			value[j] = (char)g_rand_int_range(random, 1, 256);
			if (g_rand_boolean(random))
				g_string_append_printf(text, "\\x%02x", (unsigned char)value[j]);
			else
				g_string_append_printf(
					text, strchr("\"\\", value[j]) ? "\\%c" : "%c", value[j]);
		}
		g_string_append(text, "\"}");
		assert_true(accepts(text->str, "comm", value));
		assert_false(accepts(text->str, "comm", value + 1));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(braces_and_quotes_are_optional),
		cmocka_unit_test(a_pattern_matches_the_whole_value),
		cmocka_unit_test(escapes_are_those_of_prometheus),
		cmocka_unit_test(a_written_term_accepts_what_its_original_did),
		cmocka_unit_test(a_missing_label_is_empty),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(any_value_can_be_quoted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
