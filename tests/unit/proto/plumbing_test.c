/* Byte order marks, varints, gzip and the log limiter. */
#include "tally/base/cursor.h"
#include "tally/base/gzip.h"
#include "tally/base/log.h"
#include "tally/base/text.h"
#include "tally/base/varint.h"
#include "tests/support/unit.h"

static void only_a_whole_byte_order_mark_is_skipped(void **state)
{
	assert_int_equal(tally_text_bom_size("\xef\xbb\xbfx", 4), 3);
	assert_int_equal(tally_text_bom_size("\xef\xbb\xbf", 2), 0);
	assert_int_equal(tally_text_bom_size("\xef\xbb\xbex", 4), 0);
	assert_int_equal(tally_text_bom_size(NULL, 0), 0);
}

static void varints_read_back(void **state)
{
	g_autoptr(GString) out = g_string_new(NULL);

	tally_varint_append(out, 300);
	assert_memory_equal(out->str, "\xac\x02", 2);
	for (int bits = 0; bits < 64; bits++)
		tally_varint_append(out, UINT64_MAX >> bits);

	struct cursor cursor = cursor_over(out->str + 2, out->len - 2);

	for (int bits = 0; bits < 64; bits++)
		assert_int_equal(cursor_varint(&cursor), UINT64_MAX >> bits);
	assert_true(!cursor.failed && !cursor.left);
	tally_varint_append(g_string_truncate(out, 0), ~(u128)0);
	assert_int_equal(out->len, TALLY_MAX_VARINT_BYTES);
}

static void gzip_reads_back_within_its_limit(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) joined = g_string_new(NULL);
	GError *error = NULL;

	for (int file = 0; file < 2; file++) {
		TallyGzip *gzip = tally_gzip_begin(joined);

		for (int i = 0; i < 100000; i++) {
			struct tally_digits word = tally_digits(g_rand_int(random));

			g_string_append(text, word.text);
			tally_gzip_write(gzip, word.text, strlen(word.text));
		}
		tally_gzip_end(gzip);
	}

	g_autoptr(GBytes) plain = g_bytes_new_static(text->str, text->len);
	g_autoptr(GBytes) streamed = g_bytes_new_static(joined->str, joined->len);
	g_autoptr(GBytes) at_once = tally_gzip(plain);
	g_autoptr(GBytes) cut = g_bytes_new_static(joined->str, joined->len - 1);
	g_autoptr(GBytes) first = tally_gunzip(streamed, text->len, NULL);
	g_autoptr(GBytes) second = tally_gunzip(at_once, text->len, NULL);

	assert_true(tally_is_gzip(at_once) && !tally_is_gzip(plain));
	assert_true(g_bytes_equal(first, plain) && g_bytes_equal(second, plain));
	assert_null(tally_gunzip(at_once, MIB, &error));
	assert_error(error, "larger than 1 MiB");
	assert_null(tally_gunzip(cut, 4 * MIB, &error));
	assert_error(error, "cut short");
}

static void collect_line(const char *domain, GLogLevelFlags level, const char *line, void *log)
{
	g_string_append_printf(log, "%s|", line);
}

static void a_repeated_warning_is_summarised(void **state)
{
	g_autoptr(GString) log = g_string_new(NULL);
	unsigned handler =
		g_log_set_handler(TALLY_LIMITED_LOG_DOMAIN, G_LOG_LEVEL_WARNING, collect_line, log);
	struct tally_log_limit limit = { 0 };

	assert_false(tally_log_limit_reset(&limit));
	for (int i = 0; i < 1001; i++)
		tally_warn_limited(&limit, "fault %d", i);
	limit.logged_ns -= 120 * NS_PER_S;
	tally_warn_limited(&limit, "again\n  remedy");
	limit.logged_ns -= 11 * NS_PER_S;
	tally_warn_limited(&limit, "within the doubled pause");
	assert_true(tally_log_limit_reset(&limit));
	tally_warn_limited(&limit, "anew");
	g_log_remove_handler(TALLY_LIMITED_LOG_DOMAIN, handler);
	assert_true(g_pattern_match_simple(
		"fault 0|again (and 1,000 more in the last *)\n  remedy|anew|", log->str));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_whole_byte_order_mark_is_skipped),
		cmocka_unit_test(varints_read_back),
		cmocka_unit_test(gzip_reads_back_within_its_limit),
		cmocka_unit_test(a_repeated_warning_is_summarised),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
