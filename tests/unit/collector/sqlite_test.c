/* The SQLite back end when space runs out, dictionaries fill and queries drag on. */
#include <sqlite3.h>
#include <unistd.h>

#include "tests/support/unit.h"
#include "tests/unit/collector/sqlite_rig.h"

#define STORED TALLY_OUTCOME(STORED)

/* No test here cuts the power. */
int fdatasync(int fildes)
{
	return 0;
}

static uint64_t size_on_disk(const struct rig *rig)
{
	return sqlite_rig_size(rig, "tally.db") + sqlite_rig_size(rig, "tally.db-wal");
}

static struct recipe bulky(unsigned i, int64_t start_ns)
{
	return (struct recipe){ i % 4, i, start_ns, 1500, .vocabulary = 3000 };
}

static void expiry_gives_the_space_back(void **state)
{
	struct rig *rig = *state;
	struct store_status status;

	for (unsigned i = 1; i <= 40; i++) {
		struct recipe recipe = bulky(i, rig->now_ns - i * MINUTE);

		rig_put(rig, &recipe, NULL);
	}
	assert_true(size_on_disk(rig) > 2 * MIB);
	rig->now_ns += 31 * DAY;
	rig_settle(rig);
	assert_true(size_on_disk(rig) < 150 * KIB);
	assert_true(store_status(rig->store, &status, NULL));
	assert_int_equal(status.bytes, size_on_disk(rig));
	assert_int_equal(status.raw_bytes + status.oldest_ns + status.backlog, 0);
	sqlite_rig_assert_answer(
		rig,
		"SELECT count(*) FROM (SELECT 1 FROM chunks UNION ALL SELECT 1 FROM receipts"
		" UNION ALL SELECT 1 FROM sources UNION ALL SELECT 1 FROM compactions)",
		"0");
	rig_put(rig, &(struct recipe){ 1, 99, rig->now_ns, 5 }, NULL);
	rig_reopen(rig);
	sqlite_rig_assert_sound(rig);
}

static void the_size_limit_takes_raw_batches_first_and_then_history(void **state)
{
	struct rig *rig = *state;
	int64_t began_ns = rig->now_ns;
	struct store_status status = { 0 };
	bool raw_went_alone = false;

	rig->options.max_bytes = MIB;
	rig->options.raw_retention_ns = 30 * DAY;
	rig_reopen(rig);
	for (unsigned i = 1; i <= 60; i++) {
		struct recipe recipe = bulky(i, rig->now_ns);

		assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
		rig->now_ns += 2 * HOUR;
		rig_settle(rig);
		assert_true(size_on_disk(rig) <= MIB + MIB / 8);
		assert_true(store_status(rig->store, &status, NULL));
		raw_went_alone |= status.oldest_ns == began_ns && status.oldest_raw_ns != began_ns;
	}
	assert_true(raw_went_alone);
	assert_in_range(status.oldest_ns, began_ns + DAY, rig->now_ns - 6 * HOUR);
	sqlite_rig_assert_sound(rig);
}

static void a_store_at_its_limit_pushes_back_and_recovers(void **state)
{
	struct rig *rig = *state;
	struct recipe recipe;
	GError *error = NULL;

	rig->options.max_bytes = MIB;
	rig_reopen(rig);
	for (unsigned i = 1; !error; i++) {
		assert_true(i < 100);
		recipe = bulky(i, rig->now_ns - HOUR + i * NS_PER_S);
		rig_put(rig, &recipe, &error);
	}
	assert_int_equal(error->code, TALLY_ERROR_NO_SPACE);
	assert_error(error, "--max-size");
	rig_check_all(rig);
	rig_settle(rig);
	assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
	sqlite_rig_assert_sound(rig);
}

static void a_backup_pushes_ingest_back_before_the_log_passes_the_limit(void **state)
{
	struct rig *rig = *state;
	g_autofree char *path = sqlite_rig_path(rig, "tally.db");
	struct store_status status;
	struct recipe recipe;
	GError *error = NULL;
	sqlite3 *backup;

	rig->options.max_bytes = 4 * MIB;
	rig_reopen(rig);
	assert_int_equal(sqlite3_open(path, &backup), SQLITE_OK);
	assert_int_equal(sqlite3_exec(backup, "BEGIN; SELECT * FROM totals", NULL, NULL, NULL), 0);
	for (unsigned i = 1; !error; i++) {
		recipe = (struct recipe){ 1, i, rig->now_ns - HOUR + i * NS_PER_S, 20 };
		rig_put(rig, &recipe, &error);
		rig_settle(rig);
		assert_true(size_on_disk(rig) <= 4 * MIB);
	}
	assert_int_equal(error->code, TALLY_ERROR_NO_SPACE);
	assert_error(error, "such as a backup");
	assert_true(size_on_disk(rig) > 3 * MIB);
	rig->now_ns += HOUR;
	rig_settle(rig);
	assert_true(size_on_disk(rig) <= 4 * MIB);
	sqlite3_close(backup);
	rig_settle(rig);
	assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
	assert_true(store_status(rig->store, &status, NULL));
	assert_true(status.bytes < MIB);
	assert_int_equal(status.oldest_raw_ns, status.oldest_ns);
	sqlite_rig_assert_sound(rig);
}

static void batches_that_are_not_stored_leave_the_dictionary_alone(void **state)
{
	static const char size[] = "SELECT functions + series + nodes FROM dictionaries";
	struct rig *rig = *state;
	struct recipe known = { 1, 1, rig->now_ns, 5 }, other = bulky(1, rig->now_ns);
	g_autofree char *before = NULL, *after = NULL;

	rig->options.max_sources = 1;
	rig_reopen(rig);
	assert_int_equal(rig_put(rig, &known, NULL), STORED);
	before = sqlite_rig_ask(rig, size);
	assert_int_equal(rig_put(rig, &other, NULL), TALLY_OUTCOME(DUPLICATE));
	other.sequence = 2;
	other.unit = "bytes";
	assert_int_equal(rig_put(rig, &other, NULL), TALLY_OUTCOME(REJECTED));
	other.host = 2;
	assert_int_not_equal(rig_put(rig, &other, NULL), STORED);
	/* This saves whatever the dictionary has gained, and has four stacks of its own. */
	assert_int_equal(rig_put(rig, &(struct recipe){ 1, 3, rig->now_ns, 0 }, NULL), STORED);
	after = sqlite_rig_ask(rig, size);
	assert_in_range(g_ascii_strtoll(after, NULL, 10) - g_ascii_strtoll(before, NULL, 10), 0,
			50);
}

static struct recipe crowding(const struct rig *rig, unsigned i)
{
	return (struct recipe){ i % 4, i + 1, rig->now_ns - HOUR + i * NS_PER_S, 1000 };
}

static void batches_that_come_together_do_not_carry_it_past_its_limit(void **state)
{
	struct rig *rig = *state;
	struct store_item items[100];
	GError *error = NULL;

	rig->options.max_bytes = MIB;
	rig_reopen(rig);
	for (unsigned i = 0; i < G_N_ELEMENTS(items); i++) {
		struct recipe recipe = crowding(rig, i);

		items[i] = (struct store_item){ recipe_bake(&recipe), rig->now_ns };
	}
	assert_false(store_put(rig->store, items, G_N_ELEMENTS(items), &error));
	assert_error(error, "--max-size");
	assert_in_range(size_on_disk(rig), MIB / 2, MIB);
	for (unsigned i = 0; i < G_N_ELEMENTS(items); i++) {
		struct recipe recipe = crowding(rig, i);

		if (items[i].outcome == STORED)
			rig_expect(rig, &recipe);
		tally_batch_free((TallyBatch *)items[i].batch);
	}
	sqlite_rig_assert_sound(rig);
}

static void a_query_sums_across_dictionaries(void **state)
{
	struct rig *rig = *state;
	int64_t began_ns = rig->now_ns;

	/* Each is retired by age, and then gets a late batch into a bucket that they all share. */
	for (unsigned i = 1; i <= 3; i++) {
		rig_put(rig, &(struct recipe){ 1, i, began_ns + i, 50 }, NULL);
		rig->now_ns += 11 * DAY;
	}
	rig->now_ns = began_ns + 25 * DAY;
	rig_settle(rig);
	sqlite_rig_assert_answer(
		rig, "SELECT count(DISTINCT dictionary) FROM blocks WHERE tier = 4", "3");
	rig_reopen(rig);
	sqlite_rig_assert_sound(rig);
}

static void each_dictionary_is_looked_for_only_in_its_own_time(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int64_t began_ns = rig->now_ns;

	/* Each dictionary lasts for an hour, and its batches come a little out of order. */
	rig->options.retention_ns = 3 * HOUR;
	rig_reopen(rig);
	for (unsigned i = 1; i <= 24; i++) {
		int64_t late_ns = g_rand_int_range(random, 0, 900) * NS_PER_S;

		rig->now_ns += 7 * MINUTE;
		rig_put(rig, &(struct recipe){ i % 2, i, rig->now_ns - late_ns, 5 }, NULL);
		if (i % 5 == 0)
			rig_settle(rig);
	}
	sqlite_rig_assert_answer(rig, "SELECT count(*) FROM dictionaries", "3");
	for (unsigned i = 0; i < 40; i++) {
		int64_t from_ns = began_ns + g_rand_int_range(random, -600, 10000) * NS_PER_S;
		struct store_query query = rig_query(
			rig, from_ns, from_ns + g_rand_int_range(random, 1, 10000) * NS_PER_S, 0);

		if (i % 10 == 0)
			rig_reopen(rig);
		rig_check(rig, &query, (const char *[]){ "comm", NULL });
	}
}

static void a_query_loads_no_dictionary_that_its_hosts_do_not_use(void **state)
{
	struct rig *rig = *state;
	int64_t began_ns = rig->now_ns;
	g_autoptr(TallySelector) match = tally_selector_parse("host=host-2", NULL);
	struct store_query query;

	for (unsigned host = 1; host <= 2; host++, rig->now_ns += 11 * DAY)
		rig_put(rig, &(struct recipe){ host, 1, began_ns, 50 }, NULL);
	g_clear_pointer(&rig->store, store_close);
	g_free(sqlite_rig_ask(rig, "UPDATE chunks SET body = x'ff' WHERE dictionary = 1"));
	g_free(sqlite_rig_ask(rig, "VACUUM"));
	rig_reopen(rig);
	query = rig_query(rig, 0, rig->now_ns, 0);
	query.match = match;
	rig_check(rig, &query, (const char *[]){ NULL });
}

static void a_stub_is_replaced_after_it_has_reached_every_tier(void **state)
{
	struct rig *rig = *state;
	struct recipe recipe = { 1, 1, rig->now_ns - 9 * DAY, 20, .stub = true };

	for (int round = 0; round < 2; round++, recipe.stub = false) {
		assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
		sqlite_rig_assert_sound(rig);
		rig->now_ns += MINUTE;
		rig_settle(rig);
		sqlite_rig_assert_sound(rig);
	}
}

static void a_crowded_bucket_is_compacted_in_several_goes(void **state)
{
	struct rig *rig = *state;

	for (unsigned i = 1; i <= 300; i++)
		rig_put(rig, &(struct recipe){ 1, i, rig->now_ns / DAY * DAY + i, 2 }, NULL);
	rig->now_ns += 2 * DAY;
	rig_settle(rig);
	sqlite_rig_assert_answer(rig, "SELECT count(*) FROM blocks WHERE tier = 3", "1");
	sqlite_rig_assert_sound(rig);
}

struct dawdler {
	struct rig *rig;
	unsigned calls;
	uint64_t largest_log;
	u128 windows;
};

/* Ingests from within a query, as far as the store can tell alongside it. */
static bool ingest_meanwhile(void *context, const struct store_facts *row, GError **error)
{
	struct dawdler *dawdler = context;
	struct recipe recipe = bulky(++dawdler->calls, dawdler->rig->now_ns);

	recipe.run = 1;
	assert_int_equal(rig_put(dawdler->rig, &recipe, NULL), STORED);
	dawdler->largest_log =
		MAX(dawdler->largest_log, sqlite_rig_size(dawdler->rig, "tally.db-wal"));
	return true;
}

static void a_long_query_neither_stalls_ingest_nor_grows_the_log(void **state)
{
	struct rig *rig = *state;
	struct dawdler dawdler = { rig };
	struct store_query query = rig_query(rig, 0, rig->now_ns, 0);

	rig->options.max_bytes = 8 * MIB;
	rig_reopen(rig);
	for (unsigned host = 0; host < 40; host++)
		rig_put(rig, &(struct recipe){ host, 1, rig->now_ns - HOUR, 1 }, NULL);
	query.event = "page-faults";
	assert_true(store_facts(rig->store, &query, ingest_meanwhile, &dawdler, NULL));
	assert_int_equal(dawdler.calls, 40);
	assert_in_range(dawdler.largest_log, 1, MIB);
}

static bool expire_meanwhile(void *context, const struct store_facts *row, GError **error)
{
	struct dawdler *dawdler = context;
	struct recipe recipe = bulky(++dawdler->calls, dawdler->rig->now_ns);

	/* Lengthens the log, so that the query has to move on to later transactions. */
	recipe.run = 1;
	rig_put(dawdler->rig, &recipe, NULL);
	if (dawdler->calls == 1)
		sqlite_rig_maintain(dawdler->rig, dawdler->rig->now_ns + 5 * HOUR);
	dawdler->windows += row->facts.sum[SUM_WINDOWS];
	return true;
}

static void what_a_running_query_needs_does_not_expire(void **state)
{
	struct rig *rig = *state;
	struct dawdler dawdler = { rig };
	int64_t start_ns = rig->now_ns / MINUTE * MINUTE - HOUR + NS_PER_S;
	struct store_query query = rig_query(rig, start_ns, start_ns + NS_PER_S, 0);
	GError *error = NULL;

	rig->options.max_bytes = 8 * MIB;
	rig_reopen(rig);
	for (unsigned host = 0; host < 20; host++)
		rig_put(rig, &(struct recipe){ host, 1, start_ns, 1 }, NULL);
	rig->now_ns += MINUTE;
	rig_settle(rig);
	query.event = "page-faults";
	assert_true(store_facts(rig->store, &query, expire_meanwhile, &dawdler, NULL));
	assert_int_equal(dawdler.windows, 20);
	assert_false(store_facts(rig->store, &query, expire_meanwhile, &dawdler, &error));
	assert_error(error, "has just expired");
}

static bool expire_the_rest(void *context, const struct store_facts *row, GError **error)
{
	struct rig *rig = context;
	struct store_status status;

	sqlite_rig_maintain(rig, rig->now_ns + 25 * HOUR);
	assert_true(store_status(rig->store, &status, NULL));
	assert_int_equal(status.raw_bytes, 0);
	return true;
}

/* Or an open dashboard would keep a full store from making room. */
static void a_running_query_holds_no_raw_batches(void **state)
{
	struct rig *rig = *state;
	struct store_query query = rig_query(rig, 0, rig->now_ns, 0);

	rig->options.raw_retention_ns = DAY;
	rig_reopen(rig);
	rig_put(rig, &(struct recipe){ 0, 1, rig->now_ns - MINUTE, 1 }, NULL);
	assert_true(store_facts(rig->store, &query, expire_the_rest, rig, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(expiry_gives_the_space_back),
		rig_test(the_size_limit_takes_raw_batches_first_and_then_history),
		rig_test(a_store_at_its_limit_pushes_back_and_recovers),
		rig_test(batches_that_come_together_do_not_carry_it_past_its_limit),
		rig_test(a_backup_pushes_ingest_back_before_the_log_passes_the_limit),
		rig_test(batches_that_are_not_stored_leave_the_dictionary_alone),
		rig_test(a_query_sums_across_dictionaries),
		rig_test(each_dictionary_is_looked_for_only_in_its_own_time),
		rig_test(a_query_loads_no_dictionary_that_its_hosts_do_not_use),
		rig_test(a_stub_is_replaced_after_it_has_reached_every_tier),
		rig_test(a_crowded_bucket_is_compacted_in_several_goes),
		rig_test(a_long_query_neither_stalls_ingest_nor_grows_the_log),
		rig_test(what_a_running_query_needs_does_not_expire),
		rig_test(a_running_query_holds_no_raw_batches),
	};

	g_unsetenv("TALLY_TEST_CLICKHOUSE");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
