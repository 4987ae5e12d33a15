/* Deletions, staged imports and evictions, held against a model. Either store can run it. */
#include "collector/store/deletion.h"
#include "collector/store/eraser.h"
#include "collector/store/staging.h"
#include "collector/store/tombstones.h"
#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

#define STORED TALLY_OUTCOME(STORED)
#define HOSTS 4

static unsigned count_seeds(void)
{
	return g_ascii_strtoull(g_getenv("TALLY_TEST_SEEDS") ?: "3", NULL, 10);
}

struct range {
	unsigned host;
	int64_t from_ns, to_ns;
};

static gboolean is_in_range(void *key, void *batch, void *context)
{
	const Tally__Batch *message = ((const TallyBatch *)batch)->message;
	const struct range *range = context;

	return message->agent_id.data[0] == range->host &&
	       message->start_unix_ns >= range->from_ns && message->start_unix_ns < range->to_ns;
}

/* Deletes from the store, and if that is not refused from the model. */
static bool delete_range(struct rig *rig, struct range range, GError **error)
{
	g_autofree char *text = g_strdup_printf("host=host-%u", range.host);
	g_autoptr(TallySelector) match = tally_selector_parse(text, NULL);
	g_auto(DeletionReport) report = { 0 };

	if (!deletion_run(rig->store,
			  &(struct deletion_request){ match, NULL, range.from_ns, range.to_ns },
			  &report, error))
		return false;
	assert_true(report.erased);
	assert_int_equal(report.windows,
			 g_hash_table_foreach_remove(rig->model, is_in_range, &range));
	return true;
}

/* As often within the last minutes as within the last days, so that every tier has some. */
static int64_t any_time(const struct rig *rig, GRand *random)
{
	static const int64_t ages[] = { 5 * MINUTE, 2 * HOUR, 20 * HOUR, 9 * DAY };

	return rig->now_ns - MINUTE -
	       (int64_t)(g_rand_double(random) * ages[g_rand_int(random) % G_N_ELEMENTS(ages)]);
}

static void delete_any_range(struct rig *rig, GRand *random)
{
	int64_t a = any_time(rig, random), b = any_time(rig, random);
	struct range range = { g_rand_int(random) % HOSTS, MIN(a, b), MAX(a, b) + 1 };
	g_autoptr(GError) error = NULL;
	struct horizons horizons;

	if (delete_range(rig, range, &error))
		return;
	assert_non_null(strstr(error->message, "cannot be split"));
	rig_check_all(rig);
	assert_true(store_horizons(rig->store, &horizons, NULL));
	range.from_ns = align_down(range.from_ns, tiers_precision_ns(&horizons, range.from_ns));
	range.to_ns = align_up(range.to_ns, tiers_precision_ns(&horizons, range.to_ns));
	assert_true(delete_range(rig, range, NULL));
}

static void check_every_tier(struct rig *rig)
{
	for (unsigned tier = 0; tier < TIERS; tier++) {
		int64_t step_ns = tiers[MAX(tier, 1)].width_ns;
		struct store_query query = rig_query(rig, rig->now_ns - 100 * step_ns, rig->now_ns,
						     tier ? step_ns : 0);

		rig_check(rig, &query, (const char *[]){ "host", "comm", NULL });
	}
	rig_check_all(rig);
}

static void play(struct rig *rig, unsigned seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct recipe sent[120];
	unsigned n_sent = 0;
	bool more;

	for (unsigned round = 0; round < 4; round++) {
		for (unsigned i = 0; i < G_N_ELEMENTS(sent) / 4; i++, n_sent++) {
			sent[n_sent] = (struct recipe){ g_rand_int(random) % HOSTS,
							n_sent + 1,
							any_time(rig, random),
							6,
							.run = seed,
							.vocabulary = 200 };
			rig_put(rig, &sent[n_sent], NULL);
		}
		for (unsigned steps = g_rand_int(random) % 8; steps--;)
			assert_true(store_maintain(rig->store, rig->now_ns, &more, NULL));
		if (g_rand_boolean(random))
			rig_settle(rig);
		delete_any_range(rig, random);
		check_every_tier(rig);
		if (g_rand_boolean(random))
			rig_reopen(rig);
	}
	for (unsigned i = 0; i < n_sent; i++)
		assert_int_equal(rig_put(rig, &sent[i], NULL), TALLY_OUTCOME(DUPLICATE));
	rig_settle(rig);
	check_every_tier(rig);
}

static void exactly_the_range_goes_from_every_tier(void **state)
{
	for (unsigned seed = 1; seed <= count_seeds(); seed++) {
		void *rig;

		rig_setup(&rig);
		play(rig, seed);
		rig_teardown(&rig);
	}
}

/* Leaves a deletion of host-1's last half hour recorded, and not begun. */
static struct range submit_deletion(struct rig *rig)
{
	struct range range = { 1, rig->now_ns - 30 * MINUTE, rig->now_ns };
	g_autoptr(TallyBatch) batch = recipe_bake(&(struct recipe){ 1, 1, rig->now_ns });
	g_autoptr(GBytes) identity = source_identity_of_batch(batch);
	g_autoptr(Tombstone) tombstone = tombstone_new(TOMBSTONE_DELETION, TOMBSTONE_ERASING);

	tombstone_add(tombstone,
		      &(struct erased_source){ source_id(identity), range.from_ns, range.to_ns,
					       range.from_ns, range.to_ns });
	assert_true(eraser_submit(rig->store, tombstone, NULL));
	return range;
}

static unsigned count_unfinished(struct rig *rig)
{
	g_autoptr(GPtrArray) all = tombstones_get_latest(store_tombstones(rig->store), NULL);
	unsigned count = 0;

	for (unsigned i = 0; i < all->len; i++)
		count += ((const Tombstone *)all->pdata[i])->state < TOMBSTONE_SETTLING;
	return count;
}

static void finish_erasing(struct rig *rig)
{
	while (count_unfinished(rig)) {
		rig_settle(rig);
		g_usleep(1000);
	}
}

static void a_deletion_that_stops_after_any_step_is_finished(void **state)
{
	bool finished = false;

	for (unsigned n_steps = 0; !finished; n_steps++) {
		struct rig *rig;
		struct range range;

		rig_setup((void **)&rig);
		for (unsigned i = 1; i <= 40; i++)
			rig_put(rig,
				&(struct recipe){ i % 2, i, rig->now_ns - i * 61 * NS_PER_S, 4 },
				NULL);
		rig_settle(rig);
		range = submit_deletion(rig);
		for (unsigned i = 0; i < n_steps; i++)
			assert_int_not_equal(store_erase_step(rig->store, NULL), STEP_FAILED);
		finished = !count_unfinished(rig) || rig->options.clickhouse_url;
		rig_reopen(rig);
		finish_erasing(rig);
		assert_int_equal(g_hash_table_foreach_remove(rig->model, is_in_range, &range), 15);
		check_every_tier(rig);
		rig_teardown((void **)&rig);
	}
}

static bool count_span(void *count, const struct store_span *span, GError **error)
{
	++*(unsigned *)count;
	return true;
}

static unsigned count_sources(struct rig *rig)
{
	unsigned count = 0;

	assert_true(store_spans(rig->store, &(struct store_query){ 0 }, count_span, &count, NULL));
	return count;
}

static struct recipe part_of_import(const struct rig *rig, unsigned run, unsigned sequence)
{
	return (struct recipe){
		1, sequence, rig->now_ns - MINUTE, 5, .imported = true, .run = run
	};
}

/* Stores two batches, of which the model learns nothing. */
static Staging *stage_import(struct rig *rig, unsigned run)
{
	Staging *staging = staging_new(rig->store);

	for (unsigned sequence = 1; sequence <= 2; sequence++) {
		struct recipe recipe = part_of_import(rig, run, sequence);
		g_autoptr(TallyBatch) batch = recipe_bake(&recipe);
		struct store_item item = { batch, rig->now_ns };

		staging_add(staging, batch);
		assert_true(staging_hold(staging, NULL));
		assert_true(store_put(rig->store, &item, 1, NULL));
		assert_int_equal(item.outcome, STORED);
		rig_check_all(rig);
	}
	return staging;
}

static void an_import_counts_whole_or_not_at_all(void **state)
{
	struct rig *rig = *state;
	g_autoptr(Staging) whole = NULL;

	staging_free(stage_import(rig, 1));
	rig_check_all(rig);
	finish_erasing(rig);
	assert_int_equal(count_sources(rig), 0);

	whole = stage_import(rig, 2);
	rig_settle(rig);
	assert_int_equal(count_sources(rig), 0);
	assert_true(staging_commit(whole, NULL));
	for (unsigned sequence = 1; sequence <= 2; sequence++) {
		struct recipe recipe = part_of_import(rig, 2, sequence);

		rig_expect(rig, &recipe);
	}
	rig_check_all(rig);
	assert_int_equal(count_sources(rig), 1);
}

/* Each run has one window, and they follow one another up to the present. */
static void crash_loop(struct rig *rig, unsigned n_runs)
{
	g_autoptr(GPtrArray) batches =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_batch_free);
	g_autofree struct store_item *items = g_new(struct store_item, n_runs);

	for (unsigned i = 0; i < n_runs; i++) {
		g_ptr_array_add(batches, recipe_bake(&(struct recipe){
						 1, 1, rig->now_ns - (n_runs - i) * NS_PER_S,
						 .run = 100 + i }));
		items[i] = (struct store_item){ batches->pdata[i], rig->now_ns };
	}
	assert_true(store_put(rig->store, items, n_runs, NULL));
	for (unsigned i = 0; i < n_runs; i++)
		assert_int_equal(items[i].outcome, STORED);
}

static void a_crash_loop_gives_way_to_other_hosts(void **state)
{
	struct rig *rig = *state;
	struct store_query query;

	rig->options.max_sources = 1003;
	rig_reopen(rig);
	/* What must outlast it: its host's long run and capture on demand, and another host. */
	rig_put(rig, &(struct recipe){ 1, 1, rig->now_ns - 5 * HOUR, 5 }, NULL);
	rig_put(rig, &(struct recipe){ 1, 2, rig->now_ns - 4 * HOUR, 5 }, NULL);
	rig_put(rig, &(struct recipe){ 1, 3, rig->now_ns - 4 * HOUR, 5, .capture = "once" }, NULL);
	rig_put(rig, &(struct recipe){ 2, 1, rig->now_ns - 6 * HOUR, 5 }, NULL);
	crash_loop(rig, 1000);
	assert_int_equal(count_sources(rig), 1003);

	assert_int_equal(rig_put(rig, &(struct recipe){ 3, 1, rig->now_ns - 3 * HOUR, 5 }, NULL),
			 STORED);
	assert_int_equal(count_sources(rig), 1003 - 100 + 1);
	query = rig_query(rig, 0, rig->now_ns - 2 * HOUR, 0);
	rig_check(rig, &query, (const char *[]){ "host", NULL });
}

/* An argument is a pattern for the names of the tests to run. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exactly_the_range_goes_from_every_tier),
		cmocka_unit_test(a_deletion_that_stops_after_any_step_is_finished),
		rig_test(an_import_counts_whole_or_not_at_all),
		rig_test(a_crash_loop_gives_way_to_other_hosts),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
