#include "tests/unit/collector/store_rig.h"

#include <glib/gstdio.h>

#include "tests/support/unit.h"

void rig_reopen(struct rig *rig)
{
	GError *error = NULL;

	g_clear_pointer(&rig->store, store_close);
	rig->store = store_open(&rig->options, &error);
	assert_no_error(error);
}

int rig_setup(void **state)
{
	const char *clickhouse = g_getenv("TALLY_TEST_CLICKHOUSE");
	struct rig *rig = *state = g_new0(struct rig, 1);

	rig->options.data_dir = g_dir_make_tmp("tally-store-XXXXXX", NULL);
	rig->options.retention_ns = 30 * DAY;
	rig->options.raw_retention_ns = DAY;
	if (clickhouse) {
		rig->options.clickhouse_url = g_strdup_printf("%s/test_%08x%08x", clickhouse,
							      g_random_int(), g_random_int());
		rig->options.clickhouse_cluster = g_getenv("TALLY_TEST_CLICKHOUSE_CLUSTER");
	}
	rig->now_ns = tally_unix_ns();
	rig->model = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					   (GDestroyNotify)tally_batch_free);
	rig_reopen(rig);
	return 0;
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GDir) folder = NULL;

	store_close(rig->store);
	folder = g_dir_open(rig->options.data_dir, 0, NULL);
	for (const char *name; (name = g_dir_read_name(folder));) {
		g_autofree char *path = g_build_filename(rig->options.data_dir, name, NULL);

		g_remove(path);
	}
	g_rmdir(rig->options.data_dir);
	g_free((char *)rig->options.data_dir);
	g_free((char *)rig->options.clickhouse_url);
	g_hash_table_unref(rig->model);
	g_free(rig);
	return 0;
}

static void remember(struct rig *rig, const struct recipe *recipe, TallyBatch *batch)
{
	g_hash_table_replace(rig->model,
			     g_strdup_printf("%u %u %s", recipe->host, recipe->run,
					     tally_digits(recipe->sequence).text),
			     batch);
}

void rig_expect(struct rig *rig, const struct recipe *recipe)
{
	remember(rig, recipe, recipe_bake(recipe));
}

Tally__Outcome rig_put(struct rig *rig, const struct recipe *recipe, GError **error)
{
	g_autoptr(TallyBatch) batch = recipe_bake(recipe);
	struct store_item item = { batch, rig->now_ns };

	if (store_put(rig->store, &item, 1, error) && item.reason)
		tally_error_set(error, TALLY_ERROR_INVALID, "%s", item.reason);
	g_free(item.reason);
	if (item.outcome == TALLY_OUTCOME(STORED))
		remember(rig, recipe, g_steal_pointer(&batch));
	return item.outcome;
}

void rig_settle(struct rig *rig)
{
	GError *error = NULL;
	bool more = true;

	for (unsigned steps = 0; more; steps++) {
		store_maintain(rig->store, rig->now_ns, &more, &error);
		assert_no_error(error);
		assert_true(steps < 10000);
	}
}

struct store_query rig_query(struct rig *rig, int64_t from_ns, int64_t to_ns, int64_t step_ns)
{
	struct store_query query = { from_ns, to_ns, step_ns, .event = "cpu-clock" };

	assert_true(store_plan(rig->store, &query, NULL));
	return query;
}
