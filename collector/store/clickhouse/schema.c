#include "collector/store/clickhouse/schema.h"

#include <stdlib.h>

#include "collector/store/clickhouse/tables.h"

#define FSYNC_SINCE_MAJOR 21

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

static bool create_table(const ChSchema *schema, const struct ch_table *table, GError **error)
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

static bool create_tables(const ChSchema *schema, GError **error)
{
	for (const struct ch_table *table = ch_tables; table->name; table++)
		if (!create_table(schema, table, error))
			return false;
	return true;
}

static void enter(const ChSchema *schema)
{
	ch_client_enter(schema->client, schema->major_version, schema->replicas);
}

/* Marks add up, so a cluster that copies each insert to every replica would never clear them. */
static bool check_written_once(const ChSchema *schema, GError **error)
{
	uint64_t token = (uint64_t)g_random_int() << 32 | g_random_int();
	g_autoptr(GString) mark = g_string_new(NULL), unmark = g_string_new(NULL);
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT sum(pending) FROM marks_v2 WHERE tier = 0 AND token = %" PRIu64, token);

	for (int64_t pending = 1; pending >= -1; pending -= 2) {
		GString *row = pending > 0 ? mark : unmark;

		row_number(row, 0, 1); /* a tier that no mark is for */
		row_number(row, 0, 16);
		row_u64(row, token);
		row_u64(row, pending);
	}
	if (!ch_insert(schema->client, NULL, "marks_v2", mark, error) ||
	    !ch_select_run(select, schema->client, NULL, error) ||
	    !ch_insert(schema->client, NULL, "marks_v2", unmark, error))
		return false;
	return cursor_u64(&select->rows) == 1 ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "the cluster %s stores each row more than once\n"
			  "  give each shard internal_replication, its own servers and its own "
			  "{shard} macro",
			  schema->cluster);
}

static bool create(ChSchema *schema, const ChLayout *layout, GError **error)
{
	if (!define(schema, "CREATE DATABASE IF NOT EXISTS", ch_client_database(schema->client), "",
		    error) ||
	    !create_tables(schema, error))
		return false;
	enter(schema);
	/* The other shards may show that this is no new database, but one that lost a shard. */
	if (!ch_layout_inspect(schema->client, schema->cluster, &schema->versions, error))
		return false;
	if (schema->versions.latest)
		return true;
	schema->versions = (struct ch_versions){ CH_SCHEMA_VERSION, CH_SCHEMA_VERSION };
	return (!schema->cluster || check_written_once(schema, error)) &&
	       ch_layout_record(layout, schema->client, schema->cluster, error);
}

bool ch_schema_upgrade(const ChSchema *schema, GError **error)
{
	g_autoptr(ChLayout) layout = ch_layout_read(schema->client, schema->cluster, error);

	return layout && create_tables(schema, error) &&
	       ch_layout_record(layout, schema->client, schema->cluster, error);
}

bool ch_schema_open(ChSchema *schema, ChClient *client, const char *cluster, bool may_create,
		    GError **error)
{
	g_autoptr(ChLayout) layout = NULL;
	bool has_zookeeper;

	*schema = (ChSchema){ .client = client, .cluster = cluster };
	if (cluster && !g_regex_match_simple("^[\\w.-]+\\z", cluster, G_REGEX_RAW, 0))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--clickhouse-cluster takes a name of letters, digits and _.-");
	if (!cluster && ch_client_servers(client) > 1)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"several --clickhouse URLs need --clickhouse-cluster NAME\n"
			"  without it, each server would hold a different part of the data");
	if (!read_server(schema, &has_zookeeper, error))
		return false;
	layout = ch_layout_read(client, cluster, error);
	if (!layout)
		return false;
	schema->replicas = layout->replicas;
	schema->on_cluster = layout->servers > ch_client_servers(client);
	if (schema->on_cluster && !has_zookeeper)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"the cluster %s has %u servers, and no Keeper or ZooKeeper to "
			"hand tables to them\n"
			"  give --clickhouse the URL of each server, with commas between; "
			"if it has one, grant SHOW TABLES ON system.zookeeper",
			cluster, layout->servers);
	if (!ch_layout_inspect(client, cluster, &schema->versions, error))
		return false;
	if (!schema->versions.latest && !may_create)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "ClickHouse has no store in the database %s\n"
				  "  the path of the --clickhouse URL names the database",
				  ch_client_database(client));
	if (!schema->versions.latest)
		return create(schema, layout, error);
	enter(schema);
	return true;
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
