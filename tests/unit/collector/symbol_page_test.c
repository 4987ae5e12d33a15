#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <zstd.h>

#include "collector/symbols/index.h"

#define ROWS 200
#define DEEPEST 5

static const char *const words[] = { "", "main", "a;b", "\xff\xfe", "<b>", "/src/a.c", "_Z1fv" };

struct row {
	uint64_t address;
	struct tally_source_frame frames[DEEPEST];
	size_t n_frames;
};

static GBytes *random_page(GRand *random, struct row rows[static ROWS])
{
	g_autoptr(PageWriter) writer = page_writer_new();
	uint64_t address = g_rand_boolean(random) ? 1 : UINT64_MAX - 1000000;

	for (struct row *row = rows; row < rows + ROWS; row++) {
		row->address = address += g_rand_int_range(random, 1, 300);
		row->n_frames = g_rand_int_range(random, 0, DEEPEST + 1);
		for (size_t i = 0; i < row->n_frames; i++) {
			row->frames[i].name = words[g_rand_int_range(random, 0, 7)];
			row->frames[i].file = words[g_rand_int_range(random, 0, 7)];
			row->frames[i].line = g_rand_boolean(random) ? 1 : g_rand_int(random);
		}
		page_writer_add(writer, address, row->frames, row->n_frames);
	}
	return page_writer_finish(writer);
}

static void expect_row(const Page *page, uint64_t address, const struct row *row)
{
	struct tally_source_frame frames[SYMBOL_MAX_INLINE_DEPTH];

	assert_int_equal(page_find(page, address, frames), row->n_frames);
	for (size_t i = 0; i < row->n_frames; i++) {
		assert_string_equal(frames[i].name, row->frames[i].name);
		assert_string_equal(frames[i].file, row->frames[i].file);
		assert_int_equal(frames[i].line, row->frames[i].line);
	}
}

static void each_range_reads_back_to_both_its_ends(void **state)
{
	for (unsigned seed = 0; seed < 100; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct row rows[ROWS];
		g_autoptr(GBytes) stored = random_page(random, rows);
		g_autoptr(Page) page = page_open(stored, NULL);

		assert_non_null(page);
		expect_row(page, rows[0].address - 1, &(struct row){ 0 });
		for (size_t i = 0; i < ROWS; i++) {
			expect_row(page, rows[i].address, &rows[i]);
			expect_row(page, i + 1 < ROWS ? rows[i + 1].address - 1 : UINT64_MAX,
				   &rows[i]);
		}
	}
}

static Page *open_content(const void *content, size_t size)
{
	uint8_t packed[32 * KIB];
	g_autoptr(GBytes) stored =
		g_bytes_new(packed, ZSTD_compress(packed, sizeof(packed), content, size, 1));

	return page_open(stored, NULL);
}

static void a_cut_page_is_refused_and_a_changed_one_is_safe(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct row rows[ROWS];
	g_autoptr(GBytes) stored = random_page(random, rows);
	struct tally_source_frame frames[SYMBOL_MAX_INLINE_DEPTH];
	uint8_t content[16 * KIB];
	size_t n_refused = 0;
	size_t size = ZSTD_decompress(content, sizeof(content), g_bytes_get_data(stored, NULL),
				      g_bytes_get_size(stored));

	for (size_t at = 0; at < size; at++) {
		uint8_t flip = g_rand_int_range(random, 1, 256);

		assert_null(open_content(content, at));
		content[at] ^= flip;

		g_autoptr(Page) page = open_content(content, size);
		n_refused += !page;
		for (size_t i = 0; page && i < ROWS; i++)
			assert_in_range(page_find(page, rows[i].address, frames), 0,
					SYMBOL_MAX_INLINE_DEPTH);
		content[at] ^= flip;
	}
	assert_true(n_refused > size / 2);
}

static void a_chain_past_the_depth_limit_is_refused(void **state)
{
	struct tally_source_frame frames[SYMBOL_MAX_INLINE_DEPTH + 1];

	for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
		frames[i] = (struct tally_source_frame){ "f", "f.c", 1 };
	for (size_t extra = 0; extra < 2; extra++) {
		g_autoptr(PageWriter) writer = page_writer_new();

		page_writer_add(writer, 1, frames, SYMBOL_MAX_INLINE_DEPTH + extra);

		g_autoptr(GBytes) stored = page_writer_finish(writer);
		g_autoptr(Page) page = page_open(stored, NULL);
		assert_int_equal(!page, extra);
	}
}

static void a_manifest_reads_back_unless_its_version_is_newer(void **state)
{
	g_autoptr(SymbolIndex) index = symbol_index_new();
	uint64_t start = UINT64_MAX - 1;

	index->build_id = g_strdup("x0a");
	index->digest = g_strdup("ff");
	index->n_lines = 7;
	g_array_append_val(index->starts[SYMBOL_LINES], start);
	g_ptr_array_add(index->pages[SYMBOL_LINES], g_bytes_new("page", 4));

	g_autoptr(GBytes) packed = symbol_index_pack(index, false);
	g_autoptr(SymbolIndex) copy = symbol_index_unpack(packed, NULL);
	assert_string_equal(copy->build_id, "x0a");
	assert_int_equal(copy->n_lines, 7);
	assert_int_equal(g_array_index(copy->starts[SYMBOL_LINES], uint64_t, 0), start);
	assert_int_equal(copy->pages[SYMBOL_LINES]->len, 0);

	GByteArray *changed = g_bytes_unref_to_array(g_steal_pointer(&packed));
	changed->data[0]++;
	packed = g_byte_array_free_to_bytes(changed);
	assert_null(symbol_index_unpack(packed, NULL));
}

static void a_manifest_of_version_1_has_no_code_shift(void **state)
{
	g_autoptr(GVariant) old = g_variant_ref_sink(g_variant_new_parsed(
		"@(usstttbatataayaay) (1, 'ab', 'ff', 3, 7, 99, true, [0], [0, 4096], [], [])"));
	g_autoptr(GBytes) packed = g_variant_get_data_as_bytes(old);
	g_autoptr(SymbolIndex) index = symbol_index_unpack(packed, NULL);

	assert_int_equal(index->n_lines, 7);
	assert_int_equal(g_array_index(index->starts[SYMBOL_LINES], uint64_t, 1), 4096);
	assert_true(index->partial && !index->has_code_shift);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_manifest_of_version_1_has_no_code_shift),
		cmocka_unit_test(each_range_reads_back_to_both_its_ends),
		cmocka_unit_test(a_cut_page_is_refused_and_a_changed_one_is_safe),
		cmocka_unit_test(a_chain_past_the_depth_limit_is_refused),
		cmocka_unit_test(a_manifest_reads_back_unless_its_version_is_newer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
