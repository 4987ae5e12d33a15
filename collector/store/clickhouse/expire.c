#include "collector/store/clickhouse/expire.h"

#include "collector/store/clickhouse/blocks.h"

#define DECLARE_EVERY_NS (60 * NS_PER_S)
#define MAX_DELETED_ROWS 5000 /* in one statement, which spells them out */

/* One collector with a wrong clock could expire everyone's data. */
static bool check_clock(ClickHouse *self, GError **error)
{
	int64_t ours_ns = tally_unix_ns(), theirs_ns;

	if (!ch_server_time(self->client, &theirs_ns, error))
		return false;
	return ours_ns - theirs_ns < CH_STAGE_NS ||
	       tally_fail(error, TALLY_ERROR_FAILED,
			  "this collector's clock reads %s and ClickHouse's %s, so it expires and "
			  "compacts nothing\n  set the wrong clock",
			  tally_time_text(ours_ns).text, tally_time_text(theirs_ns).text);
}

static bool declare(ClickHouse *self, const struct ch_horizons *before, int64_t now_unix_ns,
		    GError **error)
{
	struct horizons after = before->current;

	horizons_advance(&after, self->options, now_unix_ns);
	if (memcmp(&after, &before->current, sizeof(after)) == 0 &&
	    now_unix_ns - before->declared_ns < DECLARE_EVERY_NS)
		return true;
	/* Never before the last, which it may have to replace. */
	return check_clock(self, error) &&
	       ch_horizons_declare(self->horizons, &after,
				   MAX(now_unix_ns, before->declared_ns + 1), error);
}

/* A mark that two collectors both cleared is left below zero, where no merge removes it. */
static bool settle_marks(ClickHouse *self, GError **error)
{
	g_autoptr(ChRows) rows = ch_rows_new();
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT tier, bucket, source, token, sum(pending) AS n FROM marks_v2 "
			      "WHERE " CH_READABLE " "
			      "GROUP BY tier, bucket, source, token HAVING n < 0");

	if (!ch_select_run(select, self->client, NULL, error))
		return false;
	while (select->rows.left) {
		struct ch_place place = ch_mark_read(&select->rows);
		uint64_t token = cursor_u64(&select->rows);

		ch_rows_unmark(rows, &place, token, cursor_u64(&select->rows));
	}
	return ch_select_check(select, error) && ch_rows_insert(rows, self->client, NULL, error);
}

/* Pulls each horizon back to the first bucket that is yet to be summed from its tier. */
static bool spare_marked(ClickHouse *self, struct horizons *clear, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT tier, min(bucket) FROM (SELECT tier, bucket FROM marks_v2 "
		"WHERE " CH_READABLE " "
		"GROUP BY tier, bucket, source, token HAVING sum(pending) != 0) GROUP BY tier");

	if (!ch_select_run(select, self->client, NULL, error))
		return false;
	while (select->rows.left) {
		unsigned marked = cursor_u8(&select->rows);
		int64_t bucket_ns = cursor_u64(&select->rows);

		for (unsigned tier = marked - 1; tier < TIERS; tier++)
			clear->tier_ns[tier] = MIN(clear->tier_ns[tier], bucket_ns);
	}
	return ch_select_check(select, error);
}

static bool drop_before(ClickHouse *self, const char *table, unsigned tier, int64_t ns,
			GError **error)
{
	int64_t width_ns = ch_partition_ns(tier);
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT DISTINCT intDiv(period, %" PRId64
			      ") FROM %s WHERE " CH_READABLE " AND tier = %u AND period < %" PRId64,
			      width_ns, table, tier, align_down(ns, width_ns));

	if (!ch_select_run(select, self->client, NULL, error))
		return false;
	while (select->rows.left) {
		g_autofree char *change = g_strdup_printf("DROP PARTITION (%u, %" PRIu64 ")", tier,
							  cursor_u64(&select->rows));

		if (!ch_select_check(select, error) ||
		    !ch_schema_alter(&self->schema, table, change, error))
			return false;
	}
	return true;
}

/* Deletes the rows of `table` whose `key` is among the numbers that `select` gives. */
static bool delete_rows(ClickHouse *self, const char *table, const char *key, ChSelect *select,
			GError **error)
{
	g_autoptr(GString) change = g_string_new(NULL);

	ch_select_add(select, " LIMIT %d", MAX_DELETED_ROWS);
	if (!ch_select_run(select, self->client, NULL, error))
		return false;
	if (!select->rows.left)
		return true;
	g_string_printf(change, "DELETE WHERE %s IN (0", key);
	while (select->rows.left)
		g_string_append_printf(change, ",%" PRIu64, cursor_u64(&select->rows));
	return ch_select_check(select, error) &&
	       ch_schema_alter(&self->schema, table, g_string_append_c(change, ')')->str, error);
}

static bool delete_spans(ClickHouse *self, int64_t oldest_ns, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT source FROM spans_v2 WHERE " CH_READABLE
			      " GROUP BY source HAVING max(last_start) < %" PRId64,
			      oldest_ns);
	/* The test is made again, for a source that comes back meanwhile. */
	g_autofree char *key = g_strdup_printf("last_start < %" PRId64 " AND source", oldest_ns);

	return delete_rows(self, "spans_v2", key, select, error);
}

/* The oldest version goes first, or deleting the newest would bring it back. */
static bool delete_documents(ClickHouse *self, int64_t now_ns, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT cityHash64(kind, key, min(version)) FROM documents_v2 GROUP BY kind, key "
		"HAVING argMax(expires, version) != 0 AND argMax(expires, version) < %" PRId64,
		now_ns - CH_STAGE_NS);

	return delete_rows(self, "documents_v2", "cityHash64(kind, key, version)", select, error);
}

/*
 * Drops only what was already clear at the last sweep, since a step of compaction that began
 * before then may still leave a mark.
 */
static bool sweep(ClickHouse *self, const struct horizons *droppable, int64_t now_ns,
		  GError **error)
{
	struct horizons clear = *droppable, gone = self->clear;

	if (!spare_marked(self, &clear, error) || !settle_marks(self, error))
		return false;
	self->clear = clear;
	for (unsigned tier = 0; tier < TIERS; tier++) {
		gone.tier_ns[tier] = MIN(gone.tier_ns[tier], clear.tier_ns[tier]);
		if (!drop_before(self, "catalog_v2", tier, gone.tier_ns[tier], error) ||
		    !drop_before(self, "blocks_v2", tier, gone.tier_ns[tier], error) ||
		    !drop_before(self, "rollups_v2", tier, clear.tier_ns[tier], error))
			return false;
	}
	return drop_before(self, "catalog_v2", CH_RAW_TIER, clear.raw_ns, error) &&
	       drop_before(self, "batches_v2", 0, clear.raw_ns, error) &&
	       drop_before(self, "receipts_v2", TOP_TIER, horizons_oldest(&gone), error) &&
	       drop_before(self, "receipt_ranges_v2", TOP_TIER, horizons_oldest(&gone), error) &&
	       drop_before(self, "dictionary_v2", TOP_TIER, horizons_oldest(&gone), error) &&
	       delete_spans(self, horizons_oldest(&gone), error) &&
	       delete_documents(self, MIN(now_ns, tally_unix_ns()), error);
}

bool ch_expire(ClickHouse *self, const struct store_clock *clock, GError **error)
{
	int64_t now_unix_ns = clock->trusted_ns;
	struct ch_horizons horizons;

	/* Compaction follows, which must not run on a clock that is ahead either. */
	if (clock->held)
		return check_clock(self, error) || ch_push_back(error);
	if (!ch_horizons_get(self->horizons, &horizons, error) ||
	    !declare(self, &horizons, now_unix_ns, error))
		return ch_push_back(error);
	if (!self->swept_unix_ns || self->swept_unix_ns > now_unix_ns)
		self->swept_unix_ns = now_unix_ns;
	if (now_unix_ns - self->swept_unix_ns < CH_STAGE_NS)
		return true;
	self->swept_unix_ns = now_unix_ns;
	return sweep(self, &horizons.droppable, now_unix_ns, error) || ch_push_back(error);
}

bool ch_rewind(void *backend, const struct horizons *horizons, int64_t now_ns, GError **error)
{
	ClickHouse *self = backend;
	int64_t theirs_ns;

	if (!ch_server_time(self->client, &theirs_ns, error))
		return ch_push_back(error);
	if (ABS(now_ns - theirs_ns) >= CH_STAGE_NS)
		return tally_fail(error, TALLY_ERROR_FAILED,
				  "this collector's clock reads %s and ClickHouse's %s\n"
				  "  set the wrong clock",
				  tally_time_text(now_ns).text, tally_time_text(theirs_ns).text);
	/* Other collectors may be a little ahead of this one, and their horizons are right. */
	if (!ch_horizons_are_ahead(self->horizons, MAX(now_ns, theirs_ns) + CH_STAGE_NS))
		return true;
	self->clear = (struct horizons){ 0 };
	return ch_horizons_rewind(self->horizons, &self->schema, horizons, now_ns, error) ||
	       ch_push_back(error);
}
