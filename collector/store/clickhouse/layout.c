#include "collector/store/clickhouse/layout.h"

#define WITNESS 0 /* in place of a version */
#define TIMEOUT_NS (10 * NS_PER_S)

static bool run(ChSelect *select, ChClient *client, GError **error)
{
	struct store_query limits = { .deadline_ns = tally_monotonic_ns() + TIMEOUT_NS };

	return ch_select_run(select, client, &limits, error) || ch_push_back(error);
}

static void add_shard(ChLayout *layout, uint64_t first_key, uint64_t weight, unsigned replicas)
{
	g_string_append_printf(layout->weights, "%s%" PRIu64, layout->servers ? ", " : "", weight);
	if (weight)
		g_array_append_val(layout->keys, first_key);
	layout->servers += replicas;
	layout->replicas = replicas;
}

static bool read_shards(ChLayout *layout, ChClient *client, const char *cluster, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT toUInt64(any(shard_weight)), count() FROM system.clusters "
			      "WHERE cluster = '%s' GROUP BY shard_num ORDER BY shard_num",
			      cluster);

	if (!run(select, client, error))
		return false;
	if (!select->rows.left)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  "ClickHouse has no cluster named %s\n"
				  "  SELECT DISTINCT cluster FROM system.clusters lists them",
				  cluster);
	for (uint64_t key = 0; select->rows.left;) {
		uint64_t weight = cursor_u64(&select->rows), replicas = cursor_u64(&select->rows);

		if (layout->servers && replicas != layout->replicas)
			return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
					  "the shards of %s differ in their number of replicas\n"
					  "  give them all the same number in ClickHouse",
					  cluster);
		add_shard(layout, key, weight, replicas);
		key += weight;
	}
	return ch_select_check(select, error);
}

ChLayout *ch_layout_read(ChClient *client, const char *cluster, GError **error)
{
	g_autoptr(ChLayout) layout = g_new0(ChLayout, 1);

	layout->weights = g_string_new(NULL);
	layout->keys = g_array_new(false, false, sizeof(uint64_t));
	if (!cluster)
		add_shard(layout, 0, 1, 1);
	else if (!read_shards(layout, client, cluster, error))
		return NULL;
	return g_steal_pointer(&layout);
}

void ch_layout_free(ChLayout *layout)
{
	g_string_free(layout->weights, true);
	g_array_unref(layout->keys);
	g_free(layout);
}

static bool write_on_each_shard(const ChLayout *layout, ChClient *client, const char *cluster,
				unsigned version, GError **error)
{
	g_autoptr(GString) rows = g_string_new(NULL);

	for (size_t i = 0; i < layout->keys->len; i++) {
		row_number(rows, version, 4);
		row_u64(rows, g_array_index(layout->keys, uint64_t, i));
		row_bytes(rows, cluster, strlen(cluster));
		row_bytes(rows, layout->weights->str, layout->weights->len);
	}
	return ch_insert(client, NULL, "schema_versions", rows, error);
}

bool ch_layout_record(const ChLayout *layout, ChClient *client, const char *cluster, GError **error)
{
	/* In this order, so that a version on any shard vouches for a witness on all. */
	return write_on_each_shard(layout, client, cluster ?: "", WITNESS, error) &&
	       write_on_each_shard(layout, client, cluster ?: "", CH_SCHEMA_VERSION, error);
}

static bool check_shards(ChClient *client, const char *cluster, const char *weights,
			 size_t n_witnesses, size_t n_copies, GError **error)
{
	g_autoptr(ChLayout) layout = ch_layout_read(client, cluster, error);
	const char *database = ch_client_database(client);

	if (!layout)
		return false;
	if (!g_str_equal(weights, layout->weights->str))
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  "the database %s was made for shards of the weights [%s], and "
				  "ClickHouse's cluster now has [%s]\n"
				  "  put the shards back, or name a new database in the URL",
				  database, weights, layout->weights->str);
	if (n_copies > n_witnesses)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  "two shards of ClickHouse hold the same rows of the database %s\n"
				  "  give each shard its own servers and its own {shard} macro",
				  database);
	if (n_witnesses < layout->keys->len)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  "a shard of ClickHouse has lost its part of the database %s\n"
				  "  restore it, or name a new database in the URL",
				  database);
	return true;
}

bool ch_layout_inspect(ChClient *client, const char *cluster, struct ch_versions *versions,
		       GError **error)
{
	const char *database = ch_client_database(client);
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT minIf(version, version != %d), max(version), uniqExactIf(key, version = "
		"%d), "
		"countIf(version = %d), argMax(cluster, version), argMax(weights, version) "
		"FROM %s.schema_versions FINAL",
		WITNESS, WITNESS, WITNESS, database);
	g_autoptr(GError) failure = NULL;

	*versions = (struct ch_versions){ 0 };
	if (!run(select, client, &failure)) {
		if (!select->absent)
			g_propagate_error(error, g_steal_pointer(&failure));
		return select->absent;
	}

	unsigned first = cursor_u32(&select->rows), version = cursor_u32(&select->rows);
	size_t n_witnesses = cursor_u64(&select->rows), n_copies = cursor_u64(&select->rows);
	g_autofree char *made_for = row_read_text(&select->rows);
	g_autofree char *weights = row_read_text(&select->rows);
	if (version == WITNESS)
		return true;
	*versions = (struct ch_versions){ first, version };
	if (!ch_select_check(select, error))
		return false;
	if (version > CH_SCHEMA_VERSION)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  "ClickHouse's database %s has schema version %u, and this "
				  "collector knows %d\n"
				  "  run a newer collector, or name another database in the URL",
				  database, version, CH_SCHEMA_VERSION);
	if (!g_str_equal(made_for, cluster ?: ""))
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  "the database %s was made %s --clickhouse-cluster%s%s\n"
				  "  run every collector so, or name another database in the URL",
				  database, *made_for ? "with" : "without", *made_for ? " " : "",
				  made_for);
	return check_shards(client, cluster, weights, n_witnesses, n_copies, error);
}

bool ch_layout_check(ChClient *client, const char *cluster, GError **error)
{
	struct ch_versions versions;

	if (!ch_layout_inspect(client, cluster, &versions, error))
		return false;
	if (!versions.latest)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  CH_ABSENCE "\n  " CH_ABSENCE_REMEDY);
	return versions.latest == CH_SCHEMA_VERSION ||
	       tally_fail(error, TALLY_ERROR_UNAVAILABLE,
			  "ClickHouse's database %s has the older schema version %u\n"
			  "  start a collector on it, which upgrades it",
			  ch_client_database(client), versions.latest);
}
