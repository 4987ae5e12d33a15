#include <glib/gstdio.h>

#include "proto/base/config.h"
#include "tally/base/options.h"
#include "tests/support/unit.h"

struct settings {
	char *config, *host;
	GStrv labels;
	uint64_t rate;
	int64_t flush_ns;
	bool all;
};

static const struct tally_option options[] = {
	{ "config", 0, OPTION_TEXT, offsetof(struct settings, config) },
	{ "host-name", 0, OPTION_TEXT, offsetof(struct settings, host) },
	{ "label", 0, OPTION_LIST, offsetof(struct settings, labels) },
	{ "rate", 'F', OPTION_NUMBER, offsetof(struct settings, rate), "19" },
	{ "flush", 0, OPTION_DURATION, offsetof(struct settings, flush_ns), "10s" },
	{ "all", 'a', OPTION_SWITCH, offsetof(struct settings, all) },
	{ 0 },
};

static bool parse(const char *line, bool runs_command, struct settings *settings, GStrv *rest,
		  GError **error)
{
	struct tally_usage usage = { .options = options, .runs_command = runs_command };
	g_auto(GStrv) argv = g_strsplit(line, " ", -1);

	tally_options_clear(options, settings);
	*settings = (struct settings){ 0 };
	return tally_options_parse(&usage, argv, settings, rest, error);
}

static void options_end_at_a_command(void **state)
{
	struct settings settings = { 0 };
	g_auto(GStrv) command = NULL;
	g_auto(GStrv) files = NULL;

	assert_true(parse("stat -aF99 ls -F 5", true, &settings, &command, NULL));
	assert_true(settings.all);
	assert_int_equal(settings.rate, 99);
	assert_int_equal(g_strv_length(command), 3);
	assert_true(parse("report file -F 5 -- -x", false, &settings, &files, NULL));
	assert_int_equal(settings.rate, 5);
	assert_true(
		g_strv_equal((const char *const *)files, (const char *[]){ "file", "-x", NULL }));
}

static void mistakes_on_the_command_line_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "x --flsuh 1s", "did you mean '--flush'" },
		{ "x --flus 1s", "unknown option '--flus'" },
		{ "x --flush", "--flush needs a value" },
		{ "x --flush soon", "--flush: 'soon' is not a duration" },
		{ "x -az", "unknown option '-z'" },
		{ "x -F -1", "not a whole number" },
		{ "x stray", "unexpected word 'stray'" },
		{ "x off", "as in --NAME=off" },
		{ "x --config /nonexistent", "cannot read the config file" },
	};
	struct settings settings = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		GError *error = NULL;

		assert_false(parse(cases[i][0], false, &settings, NULL, &error));
		assert_error(error, cases[i][1]);
	}
	tally_options_clear(options, &settings);
}

static void a_flag_outranks_the_file(void **state)
{
	g_autofree char *path = NULL;
	struct settings settings = { 0 };

	g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
	assert_true(g_file_set_contents(path, "rate = 7\nflush = 1s\nlabel = a=1\n", -1, NULL));

	g_autofree char *line = g_strdup_printf("run -F 99 --label b=2 --config %s", path);

	assert_true(parse(line, false, &settings, NULL, NULL));
	assert_int_equal(settings.rate, 99);
	assert_int_equal(settings.flush_ns, NS_PER_S);
	assert_int_equal(g_strv_length(settings.labels), 2);
	tally_options_clear(options, &settings);
	g_unlink(path);
}

static bool note_key(void *out, const char *section, const char *key, const char *value,
		     GError **error)
{
	g_string_append_printf(out, "%s/%s=%s;", section, key, value);
	return !g_str_equal(key, "bad") || tally_fail(error, TALLY_ERROR_INVALID, "no good");
}

static char *read_config(const char *text, size_t size, GError **error)
{
	g_autoptr(GBytes) bytes = g_bytes_new(text, size);
	GString *out = g_string_new(NULL);

	return g_string_free(out, !config_parse("f", bytes, note_key, out, error));
}

#define PICK(random, ...)                                                                          \
	((const char *[]){ __VA_ARGS__ }[g_rand_int_range(                                         \
		random, 0, sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *))])

static void a_file_as_people_save_it_reads_like_a_clean_one(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(4);

	for (int i = 0; i < 500; i++) {
		const char *end = PICK(random, "\n", "\r\n", "\r", "\n\n", " \t\n", " # why\n");
		g_autofree char *text = g_strconcat(
			PICK(random, "", "\xef\xbb\xbf"), PICK(random, "", "# note\n", "; note\n"),
			PICK(random, "host-name", "HOST_NAME", "--host-name"),
			PICK(random, "=", " = ", ": ", " =\xc2\xa0"),
			PICK(random, "a b", "\"a b\"", "'a b'"), end,
			PICK(random, "[s]", "  [ s ]"), end, PICK(random, "", "\t"), "rate = 5",
			PICK(random, end, ""), NULL);
		g_autofree char *keys = read_config(text, strlen(text), NULL);

		assert_non_null(keys);
		assert_string_equal(keys, "/host-name=a b;s/rate=5;");
	}
}

static void a_bad_file_names_its_line(void **state)
{
	g_autofree char *wide = g_strnfill(9000, 'x');
	GError *error = NULL;

	assert_null(read_config("a=1\r\n\r\nbad=2\r\n", 14, &error));
	assert_error(error, "f:3: no good");
	assert_null(read_config("a=1\nwords\nb=2", 13, &error));
	assert_error(error, "f:2: expected `key = value`");
	assert_null(read_config("\xff\xfe"
				"a\0=\0",
				6, &error));
	assert_error(error, "f:1: this is not UTF-8 text");
	assert_null(read_config("a=1\nb=caf\xe9\n", 11, &error));
	assert_error(error, "f:2: this is not UTF-8 text");
	assert_null(read_config(wide, 9000, &error));
	assert_error(error, "f:1: the line is longer");
	assert_null(read_config("a=1\n[s]\n#b=2\n", 13, &error));
	assert_error(error, "f:2: this section is empty");
	assert_null(read_config("[s]\n\n[t]\na=1", 12, &error));
	assert_error(error, "f:1: this section is empty");
	assert_null(read_config("[s]\na=1\n[s]\na=2", 15, &error));
	assert_error(error, "f:3: an earlier section");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(options_end_at_a_command),
		cmocka_unit_test(mistakes_on_the_command_line_are_named),
		cmocka_unit_test(a_flag_outranks_the_file),
		cmocka_unit_test(a_file_as_people_save_it_reads_like_a_clean_one),
		cmocka_unit_test(a_bad_file_names_its_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
