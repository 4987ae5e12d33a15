#include "tally/base/log.h"

#include <time.h>
#include <unistd.h>

#include "tally/base/units.h"
#include "tests/support/unit.h"

static int64_t now_s;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	*time = (struct timespec){ now_s };
	return 0;
}

/* Calls `fault` once in each second of an hour, a day after the last such hour. */
static GStrv log_of_an_hour(void (*fault)(int second))
{
	g_autofree char *path = NULL, *text = NULL;
	int fd = g_file_open_tmp(NULL, &path, NULL), saved = dup(STDERR_FILENO);

	now_s += 86400;
	dup2(fd, STDERR_FILENO);
	for (int second = 0; second < 3600; second++, now_s++)
		fault(second);
	dup2(saved, STDERR_FILENO);
	close(saved);
	close(fd);
	assert_true(g_file_get_contents(path, &text, NULL, NULL));
	unlink(path);
	return g_strsplit(g_strchomp(text), "\n", -1);
}

static void two_faults(int second)
{
	g_warning("the disk is full");
	if (second == 5)
		g_warning("the clock is wrong");
}

static void a_lasting_fault_is_summarised_and_hides_no_other(void **state)
{
	g_auto(GStrv) lines = log_of_an_hour(two_faults);

	assert_string_equal(lines[0], "test: warning: the disk is full");
	assert_string_equal(lines[1], "test: warning: the clock is wrong");
	assert_string_equal(lines[2],
			    "test: warning: the disk is full (and 9 more in the last 10s)");
	assert_int_equal(g_strv_length(lines), 12);
}

static void changing_numbers(int second)
{
	g_warning("segment %da is damaged", second);
}

static void numbers_do_not_make_a_new_fault(void **state)
{
	g_auto(GStrv) lines = log_of_an_hour(changing_numbers);

	assert_string_equal(lines[1], "test: warning: segment 1a is damaged");
	assert_in_range(g_strv_length(lines), 10, 15);
}

static void flapping(int second)
{
	static struct tally_log_limit limit;

	if (second % 2 == 0)
		tally_warn_limited(&limit, "it fails");
	else if (tally_log_limit_reset(&limit))
		g_message("it works");
}

static void a_fault_that_comes_and_goes_is_one_fault(void **state)
{
	g_auto(GStrv) lines = log_of_an_hour(flapping);

	assert_string_equal(lines[2], "test: warning: it fails");
	assert_in_range(g_strv_length(lines), 20, 30);
	for (unsigned i = 1; lines[i - 1] && lines[i]; i += 2)
		assert_string_equal(lines[i], "test: it works");
}

static void changing_words(int second)
{
	g_warning("no file %c%c%c", 'a' + second % 26, 'a' + second / 26 % 26, 'a' + second / 676);
}

static void ever_new_texts_are_bounded_too(void **state)
{
	g_auto(GStrv) lines = log_of_an_hour(changing_words);

	assert_in_range(g_strv_length(lines), 128, 450);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lasting_fault_is_summarised_and_hides_no_other),
		cmocka_unit_test(numbers_do_not_make_a_new_fault),
		cmocka_unit_test(a_fault_that_comes_and_goes_is_one_fault),
		cmocka_unit_test(ever_new_texts_are_bounded_too),
	};

	tally_log_init("test");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
