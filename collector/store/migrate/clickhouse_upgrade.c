#include "collector/store/migrate/clickhouse_upgrade.h"

#include "collector/store/clickhouse/backend.h"
#include "collector/store/clickhouse/load.h"
#include "collector/store/migrate/clickhouse_v1.h"

static bool wait_for_old_collectors(ChClient *client, GError **error)
{
	int64_t wait_ns;

	if (!clickhouse_v1_writes_for(client, &wait_ns, error))
		return false;
	if (wait_ns > 0) {
		g_message("waiting %d s for the last writes of older collectors, which now answer "
			  "503",
			  (int)(wait_ns / NS_PER_S));
		g_usleep(wait_ns / NS_PER_US);
	}
	return true;
}

static bool copy(ClickHouse *target, bool begun, GError **error)
{
	g_autoptr(ChLoad) load = ch_load_new(target);
	g_autoptr(ClickHouseV1) from = NULL;

	g_message("upgrading ClickHouse's database %s to schema version %d; agents spool meanwhile",
		  ch_client_database(target->client), CH_SCHEMA_VERSION);
	if (!begun && !wait_for_old_collectors(target->client, error))
		return false;
	from = clickhouse_v1_open(target->client, error);
	return from && load_run(clickhouse_v1_view(from), &ch_loader, load, error);
}

static bool copy_unless_done(ClickHouse *target, GError **error)
{
	g_autoptr(GError) failure = NULL;
	struct load_progress progress;

	if (!ch_load_progress(target, &progress, error))
		return false;
	if (progress.pieces >= LOAD_COMPLETE || copy(target, progress.fingerprint, &failure))
		return true;
	/* Another collector may have finished first, and deleted what this one was reading. */
	if (ch_load_progress(target, &progress, NULL) && progress.pieces >= LOAD_COMPLETE)
		return true;
	if (failure->code == TALLY_ERROR_CONFLICT)
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"an older collector wrote to the database %s after its upgrade began\n"
			"  stop all collectors, drop the tables that have _v2 in their "
			"names, and start again",
			ch_client_database(target->client));
	ch_push_back(&failure);
	return tally_fail(error, failure->code,
			  "cannot upgrade the database %s, whose old tables are unchanged: %s",
			  ch_client_database(target->client), failure->message);
}

static bool delete_old_rows(const ChSchema *schema, GError **error)
{
	for (const char *const *table = clickhouse_v1_tables; *table; table++)
		if (!ch_schema_alter(schema, *table, "DELETE WHERE 1", error))
			return false;
	return ch_schema_alter(schema, "schema_versions", "DELETE WHERE version = 1", error);
}

bool clickhouse_upgrade(const struct store_options *options, GError **error)
{
	g_autoptr(ClickHouse) target = ch_connect(options, error);

	if (!target || target->schema.versions.first == CH_SCHEMA_VERSION)
		return target != NULL;
	if ((target->schema.versions.latest == 1 && !clickhouse_v1_check(target->client, error)) ||
	    !ch_schema_upgrade(&target->schema, error) || !copy_unless_done(target, error) ||
	    !delete_old_rows(&target->schema, error))
		return false;
	g_message("the upgrade is complete");
	return true;
}
