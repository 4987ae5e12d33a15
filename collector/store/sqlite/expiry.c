/*
 * Retention and the size limit. Both move horizons; one sweep then deletes what is behind them and
 * no running query needs, and the pages that it frees go back to the file system. Before the size
 * limit moves a horizon, which costs every host, it takes from those that are far over their share.
 */
#include "collector/store/admission.h"
#include "collector/store/sqlite/state.h"

/* A percentage of --max-size. The rest is for the log, and for the commit in hand. */
#define REFUSE_ABOVE 90
#define LOG_FULL_ABOVE 95 /* the file and a long log together */
#define EVICTED_SHARE 32  /* of the time that a kind of data reaches back, at each step */
#define ROWS_PER_STEP 500
/* Fewer free pages than this part of the file will soon be used again. */
#define FREE_SHARE 16

#define LOG_FULL_MESSAGE                                                                           \
	"a reader of the store, such as a backup, has made the write-ahead log grow to %s bytes, " \
	"and there is no room for more\n"                                                          \
	"  agents spool until the reader ends; for more room, raise --max-size or free some disk"

/* They are stored by position: the tiers', then the raw one. */
static int64_t *horizon_at(struct horizons *horizons, int64_t position)
{
	return position >= 0 && position < TIERS ? &horizons->tier_ns[position] : &horizons->raw_ns;
}

void expiry_load_horizons(Connection *connection, struct horizons *horizons)
{
	g_autoptr(Rows) rows =
		connection_select(connection, "SELECT position, start FROM horizons", NULL);

	while (connection_next(connection, rows))
		*horizon_at(horizons, rows_integer(rows, 0)) = rows_integer(rows, 1);
}

static bool is_above(const SqliteStore *store, uint64_t bytes, unsigned percent)
{
	return store->options->max_bytes && bytes > store->options->max_bytes / 100 * percent;
}

static uint64_t room_on_disk(const struct space *space)
{
	return space->disk_bytes + space->free_bytes + space->log_bytes;
}

/* Deleting would only lengthen the log, so this pushes back and costs no data. */
static bool is_log_full(const SqliteStore *store, const struct space *space)
{
	return space->log_is_long &&
	       (is_above(store, space->used_bytes + space->free_bytes + space->log_bytes,
			 LOG_FULL_ABOVE) ||
		space->disk_bytes < space->reserve_bytes);
}

bool expiry_waits_for_log(SqliteStore *store)
{
	Connection *connection = database_read(store->database, NULL);
	struct space space = { 0 };
	bool is_full;

	if (connection) {
		space = database_space(store->database, connection);
		database_end_read(store->database, connection);
	}
	is_full = is_log_full(store, &space) && !database_trim(store->database);
	if (is_full && !store->log_was_full)
		g_warning(LOG_FULL_MESSAGE, tally_digits_grouped(space.log_bytes).text);
	if (!is_full && store->log_was_full)
		g_message("the write-ahead log has room again");
	store->log_was_full = is_full;
	return is_full;
}

bool expiry_check_room(SqliteStore *store, Connection *connection, GError **error)
{
	struct space space = database_space(store->database, connection);

	if (is_log_full(store, &space))
		return tally_fail(error, TALLY_ERROR_NO_SPACE, LOG_FULL_MESSAGE,
				  tally_digits_grouped(space.log_bytes).text);
	if (is_above(store, space.used_bytes, REFUSE_ABOVE))
		return tally_fail(error, TALLY_ERROR_NO_SPACE,
				  "the store is at its size limit while old data is being deleted\n"
				  "  try again shortly; if it goes on, raise --max-size");
	if (room_on_disk(&space) < space.reserve_bytes)
		return tally_fail(error, TALLY_ERROR_NO_SPACE,
				  "the collector's disk is full\n"
				  "  free some space under %s, or lower --max-size",
				  store->options->data_dir);
	return true;
}

/* The earliest of the horizons in effect and those of running queries. */
static struct horizons unneeded(SqliteStore *store)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
	struct horizons earliest = store->horizons;

	for (GList *query = store->query_horizons; query; query = query->next)
		for (int i = 0; i <= TIERS; i++)
			*horizon_at(&earliest, i) =
				MIN(*horizon_at(&earliest, i), *horizon_at(query->data, i));
	return earliest;
}

static int delete_blocks(Connection *connection, bool compacted, unsigned tier, int64_t before_ns,
			 int limit)
{
	return connection_run(
		connection,
		"DELETE FROM blocks WHERE (source, compacted, tier, start, id) IN"
		" (SELECT source, compacted, tier, start, id FROM blocks"
		" WHERE compacted = ? AND tier = ? AND start < ? LIMIT ?)",
		VALUES(INTEGER(compacted), INTEGER(tier), INTEGER(before_ns), INTEGER(limit)));
}

/* Deletes some of what is behind the horizons, and says whether there was any. */
static bool sweep(Connection *connection, const struct horizons *horizons, int64_t now_ns)
{
	int left = ROWS_PER_STEP;

	left -= connection_run(
		connection,
		"DELETE FROM raw WHERE id IN (SELECT id FROM raw WHERE start < ? LIMIT ?)",
		VALUES(INTEGER(horizons->raw_ns), INTEGER(left)));
	left -= connection_run(connection,
			       "DELETE FROM documents WHERE rowid IN (SELECT rowid FROM documents"
			       " WHERE expires > 0 AND expires <= ? LIMIT ?)",
			       VALUES(INTEGER(now_ns), INTEGER(left)));
	/* Until the retention ends, an uncompacted block is the only copy of its data. */
	for (unsigned tier = 0; tier < TIERS; tier++) {
		left -= delete_blocks(connection, true, tier, horizons->tier_ns[tier], left);
		left -= delete_blocks(connection, false, tier, horizons_oldest(horizons), left);
		left -= connection_run(
			connection,
			"DELETE FROM rollups WHERE rowid IN (SELECT rowid FROM rollups"
			" WHERE tier = ? AND start < ? LIMIT ?)",
			VALUES(INTEGER(tier), INTEGER(horizons->tier_ns[tier]), INTEGER(left)));
	}
	return left < ROWS_PER_STEP;
}

/* These tables are small and have no index by age, so this is done only when the horizon moves. */
static void sweep_records(SqliteStore *store, Connection *connection,
			  const struct horizons *horizons)
{
	int64_t oldest_ns = horizons_oldest(horizons);
	const struct value *oldest = VALUES(INTEGER(oldest_ns));

	connection_run(connection, "DELETE FROM sources WHERE last_start < ?", oldest);
	connection_run(
		connection,
		"DELETE FROM receipts WHERE last_start < ? OR (first >= ? AND last_start < ?)",
		VALUES(*oldest, INTEGER(ADMISSION_FIRST_PUSHED_SEQUENCE),
		       INTEGER(horizons->tier_ns[0])));
	connection_run(connection, "DELETE FROM stubs WHERE start < ?", oldest);
	connection_run(connection,
		       "DELETE FROM compactions WHERE tier IN (1, 2, 3, 4) AND start < ?", oldest);
	connection_run(connection,
		       "DELETE FROM documents WHERE kind = ? AND key != ? AND"
		       " NOT EXISTS (SELECT 1 FROM sources WHERE agent = key)",
		       VALUES(TEXT(LOSS_KIND), TEXT(LOSS_OF_ALL)));
	dictionaries_expire(store->dictionaries, connection, oldest_ns);
}

static int64_t oldest_block(Connection *connection, bool compacted, unsigned tier)
{
	return connection_integer(connection,
				  "SELECT min(start) FROM blocks WHERE compacted = ? AND tier = ?",
				  VALUES(INTEGER(compacted), INTEGER(tier)), INT64_MAX);
}

static int64_t a_little_after(int64_t oldest_ns, int64_t limit_ns)
{
	return MIN(limit_ns,
		   align_up(oldest_ns + 1 + (limit_ns - oldest_ns) / EVICTED_SHARE, NS_PER_S));
}

static bool evict_raw(Connection *connection, struct horizons *horizons, int64_t now_ns)
{
	int64_t oldest_ns =
		connection_integer(connection, "SELECT min(start) FROM raw", NULL, INT64_MAX);

	if (oldest_ns >= now_ns)
		return false;
	horizons->raw_ns = MAX(horizons->raw_ns, a_little_after(oldest_ns, now_ns));
	return true;
}

/* Detail goes before history does. */
static bool evict_blocks(Connection *connection, struct horizons *horizons, int64_t now_ns)
{
	/* A batch from before the oldest horizon is rejected, so it stays clear of the present. */
	int64_t latest_ns = now_ns - tiers[0].least_keep_ns;
	struct loss loss;
	int64_t oldest_ns;

	for (unsigned tier = 0; tiers[tier].keep_ns; tier++) {
		int64_t limit_ns =
			align_down(now_ns - tiers[tier].least_keep_ns, tiers[tier + 1].width_ns);

		oldest_ns = oldest_block(connection, true, tier);
		if (oldest_ns < limit_ns) {
			horizons_raise(horizons, tier, a_little_after(oldest_ns, limit_ns));
			return true;
		}
	}
	oldest_ns = connection_integer(connection, "SELECT min(first_start) FROM dictionaries",
				       NULL, INT64_MAX);
	oldest_ns = MAX(oldest_ns, horizons_oldest(horizons));
	if (oldest_ns >= latest_ns)
		return false;
	horizons_raise(horizons, TOP_TIER,
		       a_little_after(oldest_ns, align_up(latest_ns, NS_PER_S)));
	loss = shares_read_loss(connection, LOSS_OF_ALL);
	loss_extend(&loss, oldest_ns, horizons_oldest(horizons));
	shares_write_loss(connection, LOSS_OF_ALL, &loss);
	return true;
}

static bool is_disk_short(const struct space *space)
{
	return room_on_disk(space) < 2 * space->reserve_bytes;
}

/* Says whether it gave anything up. */
static bool evict(SqliteStore *store, Connection *connection, struct horizons *horizons,
		  int64_t now_ns)
{
	struct space space = database_space(store->database, connection);

	if (is_above(store, space.used_bytes, STORE_EVICT_ABOVE))
		return shares_evict(store->shares, connection, store->dictionaries,
				    SHARES_EXCESS) ||
		       evict_raw(connection, horizons, now_ns) ||
		       evict_blocks(connection, horizons, now_ns) ||
		       shares_evict(store->shares, connection, store->dictionaries, SHARES_LARGEST);
	/* A disk that others have filled costs the raw batches, but never the history. */
	return is_disk_short(&space) &&
	       (shares_evict(store->shares, connection, store->dictionaries, SHARES_EXCESS_RAW) ||
		evict_raw(connection, horizons, now_ns));
}

/* Sets `is_short` if space is short, which is when the shares are brought up to date. */
static bool measure_shares(SqliteStore *store, int64_t now_ns, bool *is_short, GError **error)
{
	Connection *connection = database_read(store->database, error);
	struct space space;

	if (!connection)
		return false;
	space = database_space(store->database, connection);
	database_end_read(store->database, connection);
	*is_short = is_above(store, space.used_bytes, STORE_EVICT_ABOVE) || is_disk_short(&space);
	return shares_update(store->shares, store->database, space.used_bytes, *is_short, now_ns,
			     error);
}

static bool give_space_back(SqliteStore *store, Connection *connection)
{
	struct space space = database_space(store->database, connection);
	uint64_t file_bytes = space.used_bytes + space.free_bytes;

	if (!space.free_bytes ||
	    (space.free_bytes < file_bytes / FREE_SHARE &&
	     !is_above(store, file_bytes, REFUSE_ABOVE) && space.disk_bytes >= space.reserve_bytes))
		return false;
	connection_run(connection, "PRAGMA incremental_vacuum(256)", NULL);
	return true;
}

void expiry_save_horizons(Connection *connection, struct horizons horizons)
{
	for (int i = 0; i <= TIERS; i++)
		connection_run(connection, "INSERT OR REPLACE INTO horizons VALUES (?, ?)",
			       VALUES(INTEGER(i), INTEGER(*horizon_at(&horizons, i))));
}

static void set_horizons(SqliteStore *store, const struct horizons *horizons)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);

	store->horizons = *horizons;
}

bool expiry_rewind(void *self, const struct horizons *horizons, int64_t now_ns, GError **error)
{
	SqliteStore *store = self;
	struct horizons before = committed_horizons(store), after = *horizons;
	Connection *connection = database_write(store->database);

	/* Data that a sweep had only begun on must not come back in part. */
	while (sweep(connection, &before, 0))
		continue;
	sweep_records(store, connection, &before);
	expiry_save_horizons(connection, after);
	if (!database_commit(store->database, error))
		return false;
	set_horizons(store, &after);
	return true;
}

bool expiry_step(SqliteStore *store, const struct store_clock *clock, bool *more, GError **error)
{
	bool is_short;

	if (!measure_shares(store, clock->now_ns, &is_short, error))
		return false;

	struct horizons before = committed_horizons(store), after = before,
			behind = unneeded(store);
	int64_t swept_ns = store->swept_ns;
	Connection *connection = database_write(store->database);
	bool swept = sweep(connection, &behind, clock->trusted_ns), shrunk = false, moved;

	if (!swept && swept_ns != horizons_oldest(&behind)) {
		swept_ns = horizons_oldest(&behind);
		sweep_records(store, connection, &behind);
	}
	/* How much more must go is known only once all that was given up has gone. */
	if (is_short && !swept && memcmp(&behind, &before, sizeof(before)) == 0)
		swept = evict(store, connection, &after, clock->trusted_ns);
	if (!clock->held)
		horizons_advance(&after, store->options, clock->trusted_ns);
	moved = memcmp(&after, &before, sizeof(before)) != 0;
	if (moved)
		expiry_save_horizons(connection, after);
	if (!swept)
		shrunk = give_space_back(store, connection);
	if (!database_commit(store->database, error))
		return false;
	set_horizons(store, &after);
	store->swept_ns = swept_ns;
	*more |= swept || moved || shrunk;
	store->untrimmed |= shrunk;
	if (store->untrimmed && !shrunk)
		store->untrimmed = !database_trim(store->database);
	return true;
}
