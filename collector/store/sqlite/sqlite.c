/* The embedded back end: one SQLite file in the data folder. blocks.h has its central rule. */
#include "collector/store/sqlite/deletion.h"
#include "collector/store/sqlite/repair.h"
#include "collector/store/sqlite/rollups.h"
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/state.h"

static void sqlite_close(void *self)
{
	SqliteStore *store = self;

	g_clear_pointer(&store->dictionaries, dictionaries_free);
	g_clear_pointer(&store->database, database_close);
	shares_free(store->shares);
	group_commit_free(store->group_commit);
	g_mutex_clear(&store->lock);
	g_free(store);
}

static bool load(SqliteStore *store, GError **error)
{
	Connection *connection = database_read(store->database, error);
	bool done;

	if (!connection)
		return false;
	expiry_load_horizons(connection, &store->horizons);
	store->loaded = !connection->failure;
	done = dictionaries_load(store->dictionaries, connection, error);
	database_end_read(store->database, connection);
	return done;
}

static bool load_or_repair(SqliteStore *store, GError **error)
{
	g_autoptr(GError) failure = NULL;

	repair_remove_leftovers(store);
	if (load(store, &failure) && !database_damage(store->database).found)
		return true;
	if (database_damage(store->database).found)
		return repair_store(store, error) && load(store, error);
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

static void *sqlite_open(const struct store_options *options, GError **error)
{
	SqliteStore *store = g_new0(SqliteStore, 1);

	g_mutex_init(&store->lock);
	store->options = options;
	store->shares = shares_new(options->max_bytes);
	store->group_commit = group_commit_new(put_commit, store);
	store->dictionaries = dictionaries_new(options);
	store->database = database_open(options->data_dir, options->max_bytes, error);
	if (!store->database || !load_or_repair(store, error))
		g_clear_pointer(&store, sqlite_close);
	return store;
}

static bool sqlite_horizons(void *store, struct horizons *horizons, GError **error)
{
	*horizons = committed_horizons(store);
	return true;
}

static bool sqlite_status(void *self, struct store_status *status, GError **error)
{
	SqliteStore *store = self;
	struct horizons horizons = committed_horizons(store);
	Connection *connection = database_read(store->database, error);
	struct space space;
	bool done;

	if (!connection)
		return false;
	space = database_space(store->database, connection);
	status->bytes = space.used_bytes + space.free_bytes + space.log_bytes;
	status->used_bytes = space.used_bytes;
	status->raw_bytes = schema_total(connection, "raw_bytes");
	status->backlog = schema_total(connection, "backlog");
	status->oldest_ns = connection_integer(
		connection,
		"SELECT max(min(first_start), ?1) FROM dictionaries WHERE last_start >= ?1",
		VALUES(INTEGER(horizons_oldest(&horizons))), 0);
	status->oldest_raw_ns =
		connection_integer(connection, "SELECT min(start) FROM raw WHERE start >= ?",
				   VALUES(INTEGER(horizons.raw_ns)), 0);
	done = connection_check(connection, error);
	database_end_read(store->database, connection);
	return done;
}

static struct store_repairs sqlite_repairs(void *self)
{
	SqliteStore *store = self;
	struct database_damage damage = database_damage(store->database);

	return (struct store_repairs){ damage.found, store->n_repairs + damage.n_corrected };
}

static bool sqlite_maintain(void *store, const struct store_clock *clock, bool *more,
			    GError **error)
{
	bool expired;

	if (expiry_waits_for_log(store))
		return true;
	/* Expiry first: on a full disk it is what lets compaction go on. */
	expired = expiry_step(store, clock, more, error);
	return compaction_step(store, clock->now_ns, more, expired ? error : NULL) && expired;
}

const struct store_backend sqlite_backend = {
	.name = "sqlite",
	.open = sqlite_open,
	.close = sqlite_close,
	.horizons = sqlite_horizons,
	.put = put_items,
	.facts = lookup_facts,
	.series_facts = lookup_series_facts,
	.stacks = sum_stacks,
	.batches = lookup_batches,
	.spans = lookup_spans,
	.put_documents = documents_put,
	.documents = documents_list,
	.put_rollups = rollups_put,
	.rollups = rollups_list,
	.status = sqlite_status,
	.repairs = sqlite_repairs,
	.repair = repair_store,
	.check = check_file,
	.maintain = sqlite_maintain,
	.rewind = expiry_rewind,
	.erase = deletion_erase,
	.purge = deletion_purge,
};
