/*
 * Retention and the size limit. Both move horizons; one sweep then deletes what is behind them and
 * no running query needs, and the pages that it frees go back to the file system. Before the size
 * limit moves a horizon, which costs every host, it takes from those that are far over their share.
 */
#include "collector/store/sqlite/vault.h"

/* A percentage of --max-size. The rest is for the log, and for the commit in hand. */
#define REFUSE_ABOVE 90
#define EVICTED_SHARE 32 /* of the time that a kind of data reaches back, at each step */
#define ROWS_PER_STEP 500
/* Fewer free pages than this part of the file will soon be used again. */
#define FREE_SHARE 16

/* They are stored by position: the tiers', then the raw one. */
static int64_t *horizon_at(struct horizons *horizons, int64_t position)
{
	return position >= 0 && position < TIERS ? &horizons->tier_ns[position] : &horizons->raw_ns;
}

void expiry_load_horizons(Link *link, struct horizons *horizons)
{
	g_autoptr(Rows) rows = link_select(link, "SELECT position, start FROM horizons", NULL);

	while (link_next(link, rows))
		*horizon_at(horizons, rows_integer(rows, 0)) = rows_integer(rows, 1);
}

static bool is_above(const Vault *vault, uint64_t bytes, unsigned percent)
{
	return vault->options->max_bytes && bytes > vault->options->max_bytes / 100 * percent;
}

static uint64_t room_on_disk(const struct space *space)
{
	return space->disk_bytes + space->free_bytes + space->log_bytes;
}

bool expiry_check_room(Vault *vault, Link *link, GError **error)
{
	struct space space = database_space(vault->database, link);

	if (is_above(vault, space.used_bytes, REFUSE_ABOVE))
		return tally_fail(error, TALLY_ERROR_NO_SPACE,
				  "the store is at its size limit while old data is being deleted\n"
				  "  try again shortly; if it goes on, raise --max-size");
	if (room_on_disk(&space) < space.reserve_bytes)
		return tally_fail(error, TALLY_ERROR_NO_SPACE,
				  "the collector's disk is full\n"
				  "  free some space under %s, or lower --max-size",
				  vault->options->data_dir);
	return true;
}

/* The earliest of the horizons in effect and those of running queries. */
static struct horizons unneeded(Vault *vault)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&vault->lock);
	struct horizons earliest = vault->horizons;

	for (GList *pin = vault->pins; pin; pin = pin->next)
		for (int i = 0; i <= TIERS; i++)
			*horizon_at(&earliest, i) =
				MIN(*horizon_at(&earliest, i), *horizon_at(pin->data, i));
	return earliest;
}

static int delete_tiles(Link *link, bool folded, unsigned tier, int64_t before_ns, int limit)
{
	return link_run(link,
			"DELETE FROM tiles WHERE (source, folded, tier, start, id) IN"
			" (SELECT source, folded, tier, start, id FROM tiles"
			" WHERE folded = ? AND tier = ? AND start < ? LIMIT ?)",
			VALUES(INTEGER(folded), INTEGER(tier), INTEGER(before_ns), INTEGER(limit)));
}

/* Deletes some of what is behind the horizons, and says whether there was any. */
static bool sweep(Link *link, const struct horizons *horizons, int64_t now_ns)
{
	int left = ROWS_PER_STEP;

	left -= link_run(link,
			 "DELETE FROM raw WHERE id IN (SELECT id FROM raw WHERE start < ? LIMIT ?)",
			 VALUES(INTEGER(horizons->raw_ns), INTEGER(left)));
	left -= link_run(link,
			 "DELETE FROM documents WHERE rowid IN (SELECT rowid FROM documents"
			 " WHERE expires > 0 AND expires <= ? LIMIT ?)",
			 VALUES(INTEGER(now_ns), INTEGER(left)));
	/* Until the retention ends, a loose tile is the only copy of its data. */
	for (unsigned tier = 0; tier < TIERS; tier++) {
		left -= delete_tiles(link, true, tier, horizons->tier_ns[tier], left);
		left -= delete_tiles(link, false, tier, horizons_oldest(horizons), left);
	}
	return left < ROWS_PER_STEP;
}

/* These tables are small and have no index by age, so this is done only when the horizon moves. */
static void sweep_records(Vault *vault, Link *link, int64_t oldest_ns)
{
	const struct value *oldest = VALUES(INTEGER(oldest_ns));

	link_run(link, "DELETE FROM sources WHERE last_start < ?", oldest);
	link_run(link, "DELETE FROM receipts WHERE last_start < ?", oldest);
	link_run(link, "DELETE FROM stubs WHERE start < ?", oldest);
	link_run(link, "DELETE FROM folds WHERE tier IN (1, 2, 3, 4) AND start < ?", oldest);
	link_run(link,
		 "DELETE FROM documents WHERE kind = ? AND key != ? AND"
		 " NOT EXISTS (SELECT 1 FROM sources WHERE agent = key)",
		 VALUES(TEXT(LOSS_KIND), TEXT(LOSS_OF_ALL)));
	shelf_expire(vault->shelf, link, oldest_ns);
}

static int64_t oldest_tile(Link *link, bool folded, unsigned tier)
{
	return link_integer(link, "SELECT min(start) FROM tiles WHERE folded = ? AND tier = ?",
			    VALUES(INTEGER(folded), INTEGER(tier)), INT64_MAX);
}

static int64_t a_little_after(int64_t oldest_ns, int64_t limit_ns)
{
	return MIN(limit_ns,
		   align_up(oldest_ns + 1 + (limit_ns - oldest_ns) / EVICTED_SHARE, NS_PER_S));
}

static bool evict_raw(Link *link, struct horizons *horizons, int64_t now_ns)
{
	int64_t oldest_ns = link_integer(link, "SELECT min(start) FROM raw", NULL, INT64_MAX);

	if (oldest_ns >= now_ns)
		return false;
	horizons->raw_ns = MAX(horizons->raw_ns, a_little_after(oldest_ns, now_ns));
	return true;
}

/* Detail goes before history does. */
static bool evict_tiles(Link *link, struct horizons *horizons, int64_t now_ns)
{
	/* A batch from before the oldest horizon is rejected, so it stays clear of the present. */
	int64_t latest_ns = now_ns - tiers[0].least_keep_ns;
	struct loss loss;
	int64_t oldest_ns;

	for (unsigned tier = 0; tiers[tier].keep_ns; tier++) {
		int64_t limit_ns =
			align_down(now_ns - tiers[tier].least_keep_ns, tiers[tier + 1].width_ns);

		oldest_ns = oldest_tile(link, true, tier);
		if (oldest_ns < limit_ns) {
			horizons_raise(horizons, tier, a_little_after(oldest_ns, limit_ns));
			return true;
		}
	}
	oldest_ns =
		link_integer(link, "SELECT min(first_start) FROM dictionaries", NULL, INT64_MAX);
	oldest_ns = MAX(oldest_ns, horizons_oldest(horizons));
	if (oldest_ns >= latest_ns)
		return false;
	horizons_raise(horizons, TOP_TIER,
		       a_little_after(oldest_ns, align_up(latest_ns, NS_PER_S)));
	loss = shares_read_loss(link, LOSS_OF_ALL);
	loss_extend(&loss, oldest_ns, horizons_oldest(horizons));
	shares_write_loss(link, LOSS_OF_ALL, &loss);
	return true;
}

static bool is_disk_short(const struct space *space)
{
	return room_on_disk(space) < 2 * space->reserve_bytes;
}

/* Says whether it gave anything up. */
static bool evict(Vault *vault, Link *link, struct horizons *horizons, int64_t now_ns)
{
	struct space space = database_space(vault->database, link);

	if (is_above(vault, space.used_bytes, STORE_EVICT_ABOVE))
		return shares_evict(vault->shares, link, vault->shelf, SHARES_EXCESS) ||
		       evict_raw(link, horizons, now_ns) || evict_tiles(link, horizons, now_ns) ||
		       shares_evict(vault->shares, link, vault->shelf, SHARES_LARGEST);
	/* A disk that others have filled costs the raw batches, but never the history. */
	return is_disk_short(&space) &&
	       (shares_evict(vault->shares, link, vault->shelf, SHARES_EXCESS_RAW) ||
		evict_raw(link, horizons, now_ns));
}

/* Sets `is_short` if space is short, which is when the shares are brought up to date. */
static bool measure_shares(Vault *vault, int64_t now_ns, bool *is_short, GError **error)
{
	Link *link = database_read(vault->database, error);
	struct space space;

	if (!link)
		return false;
	space = database_space(vault->database, link);
	database_end_read(vault->database, link);
	*is_short = is_above(vault, space.used_bytes, STORE_EVICT_ABOVE) || is_disk_short(&space);
	return shares_update(vault->shares, vault->database, space.used_bytes, *is_short, now_ns,
			     error);
}

static bool give_space_back(Vault *vault, Link *link)
{
	struct space space = database_space(vault->database, link);
	uint64_t file_bytes = space.used_bytes + space.free_bytes;

	if (!space.free_bytes ||
	    (space.free_bytes < file_bytes / FREE_SHARE &&
	     !is_above(vault, file_bytes, REFUSE_ABOVE) && space.disk_bytes >= space.reserve_bytes))
		return false;
	link_run(link, "PRAGMA incremental_vacuum(256)", NULL);
	return true;
}

void expiry_save_horizons(Link *link, struct horizons horizons)
{
	for (int i = 0; i <= TIERS; i++)
		link_run(link, "INSERT OR REPLACE INTO horizons VALUES (?, ?)",
			 VALUES(INTEGER(i), INTEGER(*horizon_at(&horizons, i))));
}

static void set_horizons(Vault *vault, const struct horizons *horizons)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&vault->lock);

	vault->horizons = *horizons;
}

bool expiry_rewind(void *self, const struct horizons *horizons, int64_t now_ns, GError **error)
{
	Vault *vault = self;
	struct horizons before = vault_horizons(vault), after = *horizons;
	Link *link = database_write(vault->database);

	/* Data that a sweep had only begun on must not come back in part. */
	while (sweep(link, &before, 0))
		continue;
	sweep_records(vault, link, horizons_oldest(&before));
	expiry_save_horizons(link, after);
	if (!database_commit(vault->database, error))
		return false;
	set_horizons(vault, &after);
	return true;
}

bool expiry_step(Vault *vault, const struct store_clock *clock, bool *more, GError **error)
{
	bool is_short;

	if (!measure_shares(vault, clock->now_ns, &is_short, error))
		return false;

	struct horizons before = vault_horizons(vault), after = before, behind = unneeded(vault);
	int64_t swept_ns = vault->swept_ns;
	Link *link = database_write(vault->database);
	bool swept = sweep(link, &behind, clock->trusted_ns), shrunk = false, moved;

	if (!swept && swept_ns != horizons_oldest(&behind)) {
		swept_ns = horizons_oldest(&behind);
		sweep_records(vault, link, swept_ns);
	}
	/* How much more must go is known only once all that was given up has gone. */
	if (is_short && !swept && memcmp(&behind, &before, sizeof(before)) == 0)
		swept = evict(vault, link, &after, clock->trusted_ns);
	if (!clock->held)
		horizons_advance(&after, vault->options, clock->trusted_ns);
	moved = memcmp(&after, &before, sizeof(before)) != 0;
	if (moved)
		expiry_save_horizons(link, after);
	if (!swept)
		shrunk = give_space_back(vault, link);
	if (!database_commit(vault->database, error))
		return false;
	set_horizons(vault, &after);
	vault->swept_ns = swept_ns;
	*more |= swept || moved || shrunk;
	vault->untrimmed |= shrunk;
	if (vault->untrimmed && !shrunk)
		vault->untrimmed = !database_trim(vault->database);
	return true;
}
