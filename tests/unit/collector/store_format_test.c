/* An SQLite store of release 1 is upgraded whole, and can be carried on. */
#include "collector/store/migrate/migrate.h"
#include "collector/store/sqlite/database.h"
#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

#define WRITTEN_NS (20000 * DAY + 12 * HOUR)

/* In every tier, loose and folded, with a stub, two captures and weights past 64 bits. */
static const struct recipe recipes[] = {
	{ 0, 1, WRITTEN_NS - 20 * DAY, 60 },
	{ 0, 2, WRITTEN_NS - 3 * DAY, 20 },
	{ 1, 1, WRITTEN_NS - 5 * HOUR, 3, .period = UINT64_MAX / 4 },
	{ 1, 2, WRITTEN_NS - 5 * HOUR + 1, 3, .period = UINT64_MAX / 4 },
	{ 1, 3, WRITTEN_NS - 30 * MINUTE, 20, .stub = true },
	{ 1, 5, WRITTEN_NS - 2 * MINUTE, 200, .capture = "other", .last = true },
	{ 0, 3, WRITTEN_NS - 10 * NS_PER_S, 20 },
};

static void copy_file(const char *from_folder, const char *to_folder)
{
	g_autofree char *from = g_build_filename(from_folder, DATABASE_FILE, NULL);
	g_autofree char *to = g_build_filename(to_folder, DATABASE_FILE, NULL);
	g_autofree char *bytes = NULL;
	size_t size;

	assert_true(g_file_get_contents(from, &bytes, &size, NULL));
	assert_int_equal(g_mkdir_with_parents(to_folder, 0755), 0);
	assert_true(g_file_set_contents(to, bytes, size, NULL));
}

static bool count_batch(void *count, const struct store_source *source, const TallyBatch *batch,
			GError **error)
{
	++*(unsigned *)count;
	return true;
}

static bool count_span(void *count, const struct store_span *span, GError **error)
{
	*(unsigned *)count += g_str_equal(span->kernel, "6.1");
	return true;
}

static bool count_document(void *count, const struct store_document *document, GError **error)
{
	*(unsigned *)count += g_bytes_get_size(document->body) == 4;
	return true;
}

static void check_every_tier(struct rig *rig)
{
	for (int64_t reach_ns = MINUTE; reach_ns < 100 * DAY; reach_ns *= 4) {
		struct store_query query = rig_query(rig, WRITTEN_NS - reach_ns, WRITTEN_NS, 1);

		rig_check(rig, &query, (const char *[]){ "host", "comm", "cpu", NULL });
	}
	rig_check_all(rig);
}

static void version_1_opens_whole_and_can_be_carried_on(void **state)
{
	struct rig *rig = *state;
	struct recipe whole = recipes[4];
	struct store_query query;
	unsigned batches = 0, spans = 0, documents = 0;

	g_clear_pointer(&rig->store, store_close);
	copy_file("tests/fixtures/store-v1", rig->options.data_dir);
	rig->now_ns = WRITTEN_NS;
	rig->migrated = true;
	assert_true(migrate_upgrade(&rig->options, NULL));
	rig_reopen(rig);
	for (size_t i = 0; i < G_N_ELEMENTS(recipes); i++) {
		struct recipe recipe = recipes[i];

		recipe.released = true;
		assert_int_equal(rig_put(rig, &recipe, NULL), TALLY_OUTCOME(DUPLICATE));
		rig_expect(rig, &recipe);
	}
	check_every_tier(rig);
	query = rig_query(rig, WRITTEN_NS - 6 * HOUR, WRITTEN_NS, 0);
	assert_true(store_batches(rig->store, &query, count_batch, &batches, NULL));
	assert_true(store_spans(rig->store, &query, count_span, &spans, NULL));
	assert_true(store_documents(rig->store, "kind", "", count_document, &documents, NULL));
	assert_int_equal(batches, 5);
	assert_int_equal(spans, 3);
	assert_int_equal(documents, 1);

	whole.stub = false;
	whole.released = true;
	assert_int_equal(rig_put(rig, &whole, NULL), TALLY_OUTCOME(STORED));
	rig->now_ns += 2 * DAY;
	rig_settle(rig);
	check_every_tier(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = { rig_test(version_1_opens_whole_and_can_be_carried_on) };

	g_unsetenv("TALLY_TEST_CLICKHOUSE");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
