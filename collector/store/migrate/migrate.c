#include "collector/store/migrate/migrate.h"

#include "collector/store/clickhouse/backend.h"
#include "collector/store/clickhouse/load.h"
#include "collector/store/migrate/clickhouse_upgrade.h"
#include "collector/store/migrate/sqlite_reader.h"
#include "collector/store/migrate/sqlite_upgrade.h"
#include "collector/store/sqlite/database.h"

bool migrate_upgrade(const struct store_options *options, GError **error)
{
	return options->clickhouse_url ? clickhouse_upgrade(options, error)
				       : sqlite_upgrade(options, error);
}

static bool check_unused(ClickHouse *target, uint64_t fingerprint, GError **error)
{
	struct load_progress progress = { 0 };
	struct ch_horizons horizons = { 0 };
	bool is_older = target->schema.versions.first < CH_SCHEMA_VERSION;

	if (!is_older && (!ch_load_progress(target, &progress, error) ||
			  !ch_horizons_get(target->horizons, &horizons, error)))
		return false;
	if (progress.fingerprint ? progress.fingerprint == fingerprint
				 : !is_older && !horizons.declared_ns)
		return true;
	return tally_fail(error, TALLY_ERROR_CONFLICT,
			  "%s the database %s\n"
			  "  name a new one in the URL, as in http://HOST:8123/tally2",
			  progress.fingerprint
				  ? "another store, or this one as it was before, was copied to"
				  : "a collector has already used",
			  ch_client_database(target->client));
}

bool migrate_to_clickhouse(const struct store_options *options, GError **error)
{
	g_autofree char *path = g_build_filename(options->data_dir, DATABASE_FILE, NULL);
	g_autoptr(SqliteReader) from = NULL;
	g_autoptr(ClickHouse) target = NULL;
	g_autoptr(ChLoad) load = NULL;

	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "there is no SQLite store at %s\n  name its folder with --data",
				  path);
	from = sqlite_reader_open(path, error);
	target = from ? ch_connect(options, error) : NULL;
	if (!target || !check_unused(target, sqlite_reader_view(from)->fingerprint, error))
		return false;
	load = ch_load_new(target);
	if (!load_run(sqlite_reader_view(from), &ch_loader, load, error))
		return false;
	g_message("the migration is complete: start collectors without --migrate");
	return true;
}
