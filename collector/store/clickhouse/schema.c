#include "collector/store/clickhouse/schema.h"

#include <stdlib.h>

#define SCHEMA_VERSION 1
#define FSYNC_SINCE_MAJOR 21

/* As ch_partition_ns() has it, so that expiry drops whole partitions. */
#define BY_TIME "PARTITION BY (tier, intDiv(period, if(tier = 0, 3600000000000, 86400000000000))) "

/* Rows are written by position. All copies of a row meet on the shard that its key picks. */
static const struct table {
	const char *name, *columns;
	const char *engine, *argument, *order;
	const char *shard_key;
	unsigned granularity; /* small where rows are large, or are read one by one */
} tables[] = {
	{ "rollups",
	  "tier UInt8, period Int64, kind UInt8, source UInt64, event UInt64, position UInt32, "
	  "bucket Int64, part UInt64, version UInt64, "
	  "event_name String, event_group UInt32, is_primary UInt8, sums Array(Decimal(38, 0)), "
	  "lows Array(UInt64), highs Array(UInt64), reals Array(Float64), flags UInt64, "
	  "series Array(UInt64), stacks Array(UInt64), cpus Array(UInt16), "
	  "counts Array(Decimal(38, 0)), weights Array(Decimal(38, 0))",
	  "Replacing", "version",
	  BY_TIME "ORDER BY (tier, period, kind, source, event, position, bucket, part)", "source",
	  128 },
	{ "marks", "tier UInt8, bucket Int64, source UInt64, token UInt64, pending Int64",
	  "Summing", "pending", "ORDER BY (tier, bucket, source, token)", "source", 8192 },
	{ "batches",
	  "tier UInt8, period Int64, source UInt64, start Int64, sequence UInt64, version UInt8, "
	  "size UInt32, body String",
	  "Replacing", "version", BY_TIME "ORDER BY (period, source, start, sequence)", "source",
	  32 },
	{ "receipts",
	  "tier UInt8, period Int64, run UInt64, sequence UInt64, entry UInt8, state UInt8, "
	  "source UInt64, start Int64",
	  "Replacing", "state", BY_TIME "ORDER BY (run, sequence, entry)", "run", 512 },
	{ "dictionary", "tier UInt8, period Int64, kind UInt8, id UInt64, body String", "Replacing",
	  NULL, BY_TIME "ORDER BY (kind, id)", "id", 512 },
	{ "spans",
	  "source UInt64, shape UInt64, sequence UInt64, agent UInt64, first_start Int64, "
	  "last_start Int64, identity String, span String",
	  "Replacing", "sequence", "ORDER BY (source, shape)", "source", 256 },
	{ "documents", "kind String, key String, version Int64, expires Int64, body String",
	  "Replacing", "version", "ORDER BY (kind, key)", "cityHash64(kind, key)", 64 },
	{ "horizons", "slot UInt8, declared Int64, since Array(Int64)", "Replacing", "declared",
	  "ORDER BY slot", "slot", 8192 },
	/* Last, so that a version in it vouches for the rest. */
	{ "schema_versions", "version UInt32, cluster String", "Replacing", NULL,
	  "ORDER BY version", "version", 8192 },
};

static char *local_name(const ChSchema *schema, const char *table)
{
	return g_strconcat(ch_client_database(schema->client), ".", table,
			   schema->cluster ? "_local" : "", NULL);
}

/* `what` names the object, and `rest` follows it. */
static bool define(const ChSchema *schema, const char *verb, const char *what, const char *rest,
		   GError **error)
{
	g_autoptr(GString) sql = g_string_new(NULL);

	g_string_printf(sql, "%s %s ", verb, what);
	if (schema->on_cluster)
		g_string_append_printf(sql, "ON CLUSTER `%s` ", schema->cluster);
	return ch_run_on_each(schema->client, g_string_append(sql, rest)->str, error);
}

bool ch_schema_alter(const ChSchema *schema, const char *table, const char *change, GError **error)
{
	g_autofree char *name = local_name(schema, table);

	return define(schema, "ALTER TABLE", name, change, error);
}

static bool create_table(const ChSchema *schema, const struct table *table, GError **error)
{
	const char *database = ch_client_database(schema->client);
	g_autofree char *local = local_name(schema, table->name);
	g_autofree char *shared = g_strconcat(database, ".", table->name, NULL);
	g_autoptr(GString) rest = g_string_new(NULL);

	g_string_printf(rest, "(%s) ENGINE = %s%sMergeTree(", table->columns,
			schema->replicas > 1 ? "Replicated" : "", table->engine);
	if (schema->replicas > 1)
		g_string_append_printf(rest, "'/clickhouse/tables/{shard}/%s', '{replica}'%s",
				       local, table->argument ? ", " : "");
	g_string_append_printf(rest, "%s) %s SETTINGS index_granularity = %u",
			       table->argument ?: "", table->order, table->granularity);
	if (schema->major_version >= FSYNC_SINCE_MAJOR)
		g_string_append(rest, ", fsync_after_insert = 1, fsync_part_directory = 1, "
				      "min_rows_to_fsync_after_merge = 1");
	if (!define(schema, "CREATE TABLE IF NOT EXISTS", local, rest->str, error))
		return false;
	if (!schema->cluster)
		return true;
	g_string_printf(rest, "(%s) ENGINE = Distributed('%s', %s, %s_local, %s)", table->columns,
			schema->cluster, database, table->name, table->shard_key);
	return define(schema, "CREATE TABLE IF NOT EXISTS", shared, rest->str, error);
}

static bool read_server(ChSchema *schema, bool *has_zookeeper, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT version(), count() FROM system.tables "
			      "WHERE database = 'system' AND name = 'zookeeper'");

	if (!ch_select_run(select, schema->client, NULL, error))
		return false;

	g_autofree char *version = row_read_text(&select->rows);
	schema->major_version = strtoul(version, NULL, 10);
	*has_zookeeper = cursor_u64(&select->rows);
	select->rows.failed |= select->rows.left || !schema->major_version;
	return ch_select_check(select, error);
}

static bool read_cluster(ChSchema *schema, bool has_zookeeper, GError **error)
{
	if (!g_regex_match_simple("^[\\w.-]+\\z", schema->cluster, 0, 0))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--clickhouse-cluster takes a name of letters, digits and _.-");

	g_autoptr(ChSelect) select =
		ch_select_new("SELECT sum(n), min(n), max(n) FROM (SELECT count() AS n FROM "
			      "system.clusters WHERE cluster = '%s' GROUP BY shard_num)",
			      schema->cluster);
	if (!ch_select_run(select, schema->client, NULL, error))
		return false;

	uint64_t n_servers = cursor_u64(&select->rows), fewest = cursor_u64(&select->rows);
	schema->replicas = cursor_u64(&select->rows);
	schema->on_cluster = n_servers > ch_client_servers(schema->client);
	if (!n_servers)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "ClickHouse has no cluster named %s\n"
				  "  SELECT DISTINCT cluster FROM system.clusters lists them",
				  schema->cluster);
	if (fewest != schema->replicas)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the shards of %s differ in their number of replicas\n"
				  "  give them all the same number",
				  schema->cluster);
	if (schema->on_cluster && !has_zookeeper)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the cluster %s has %u servers, and no Keeper or ZooKeeper to "
				  "hand tables to them\n"
				  "  give --clickhouse the URL of each server, with commas between",
				  schema->cluster, (unsigned)n_servers);
	return true;
}

/* Sets `found` unless the schema is yet to be made, on some server or on all. */
static bool check_version(const ChSchema *schema, bool *found, GError **error)
{
	const char *database = ch_client_database(schema->client);
	g_autoptr(GError) failure = NULL;
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT version, cluster FROM %s.schema_versions ORDER BY version DESC LIMIT 1",
		database);

	if (!ch_select_run(select, schema->client, NULL, &failure) &&
	    !ch_error_is_absence(failure)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	*found = select->rows.left;
	if (!*found)
		return true;

	unsigned version = cursor_u32(&select->rows);
	g_autofree char *cluster = row_read_text(&select->rows);
	if (version != SCHEMA_VERSION)
		return tally_fail(
			error, TALLY_ERROR_FAILED,
			"the database %s has schema version %u, and this collector knows %d\n"
			"  run a newer collector, or name another database in the URL",
			database, version, SCHEMA_VERSION);
	if (!g_str_equal(cluster, schema->cluster ?: ""))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the database %s was made %s --clickhouse-cluster%s%s\n"
				  "  run every collector so, or name another database in the URL",
				  database, *cluster ? "with" : "without", *cluster ? " " : "",
				  cluster);
	return true;
}

static bool create_tables(const ChSchema *schema, GError **error)
{
	if (!define(schema, "CREATE DATABASE IF NOT EXISTS", ch_client_database(schema->client), "",
		    error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		if (!create_table(schema, &tables[i], error))
			return false;
	return true;
}

bool ch_schema_open(ChSchema *schema, ChClient *client, const char *cluster, GError **error)
{
	g_autoptr(GString) version = g_string_new(NULL);
	bool has_zookeeper, found;

	*schema = (ChSchema){ .client = client, .cluster = cluster, .replicas = 1 };
	if (!read_server(schema, &has_zookeeper, error) ||
	    (cluster && !read_cluster(schema, has_zookeeper, error)) ||
	    !check_version(schema, &found, error) || (!found && !create_tables(schema, error)))
		return false;
	ch_client_enter(client, schema->major_version, schema->replicas);
	row_number(version, SCHEMA_VERSION, 4);
	row_bytes(version, cluster ?: "", strlen(cluster ?: ""));
	return found || ch_insert(client, NULL, "schema_versions", version, error);
}

bool ch_schema_bytes(const ChSchema *schema, uint64_t *bytes, uint64_t *raw_bytes, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT sum(bytes_on_disk), sumIf(bytes_on_disk, table LIKE 'batches%%') FROM ");

	if (schema->cluster)
		ch_select_add(select, "cluster('%s', system, parts)", schema->cluster);
	else
		ch_select_add(select, "system.parts");
	ch_select_add(select, " WHERE active AND database = '%s'",
		      ch_client_database(schema->client));
	if (!ch_select_run(select, schema->client, NULL, error))
		return false;
	*bytes = cursor_u64(&select->rows);
	*raw_bytes = cursor_u64(&select->rows);
	return ch_select_check(select, error);
}
