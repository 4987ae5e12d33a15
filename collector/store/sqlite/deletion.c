/*
 * Erases sources' data, a bounded number of rows in each transaction. The buckets that the range
 * cuts through go last, together with the last of a source's rows. So compaction may run between
 * the steps, and the data outside the range counts exactly once at every moment.
 */
#include "collector/store/sqlite/deletion.h"

#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/state.h"

#define ROWS_PER_STEP 500

/* Returns how many rows it deleted, which is at most `limit`. */
static int delete_within(Connection *connection, uint64_t source, const struct erasure *erasure,
			 int limit)
{
	int left = limit;

	left -= connection_run(connection,
			       "DELETE FROM raw WHERE id IN (SELECT id FROM raw WHERE source = ?"
			       " AND start >= ? AND start < ? LIMIT ?)",
			       VALUES(INTEGER(source), INTEGER(erasure->from_ns),
				      INTEGER(erasure->to_ns), INTEGER(left)));
	for (unsigned tier = TIERS; tier--;) {
		struct segment whole = erasure_whole_buckets(erasure, tier);

		left -= connection_run(
			connection,
			"DELETE FROM blocks WHERE (source, compacted, tier, start, id) IN"
			" (SELECT source, compacted, tier, start, id FROM blocks WHERE source = ?"
			" AND compacted IN (0, 1) AND tier = ? AND start >= ? AND start < ? LIMIT "
			"?)",
			VALUES(INTEGER(source), INTEGER(tier), INTEGER(whole.from_ns),
			       INTEGER(whole.to_ns), INTEGER(left)));
	}
	return limit - left;
}

static void finish_source(Connection *connection, uint64_t source, const struct erasure *erasure)
{
	for (unsigned tier = 1; tier < TIERS; tier++) {
		int64_t starts[2];

		for (size_t i = erasure_cut_buckets(erasure, tier, starts); i--;)
			blocks_reopen_bucket(connection,
					     (struct block_key){ source, tier, starts[i] });
	}
	connection_run(connection,
		       "DELETE FROM sources WHERE id = ?1 AND"
		       " NOT EXISTS (SELECT 1 FROM blocks WHERE source = ?1)",
		       VALUES(INTEGER(source)));
}

/* With no stub left to replace, a stub's full batch is a duplicate. */
static void delete_stubs(Connection *connection, const struct erasure *erasure)
{
	g_autoptr(GString) ids = g_string_new(NULL);

	/* In one statement, since the table has no index by source. */
	for (size_t i = 0; i < erasure->n_sources; i++)
		g_string_append_printf(ids, "%c%" G_GINT64_FORMAT, i ? ',' : '[',
				       (int64_t)erasure->sources[i]);
	connection_run(connection,
		       "DELETE FROM stubs WHERE source IN (SELECT value FROM json_each(?)) AND"
		       " start >= ? AND start < ?",
		       VALUES(TEXT(g_string_append_c(ids, ']')->str), INTEGER(erasure->from_ns),
			      INTEGER(erasure->to_ns)));
}

/* Its progress is the number of sources that are done. */
enum step_result deletion_erase(void *self, struct erasure *erasure, GError **error)
{
	SqliteStore *store = self;
	Connection *connection = database_write(store->database);
	size_t n_done = erasure->progress;

	if (!n_done)
		delete_stubs(connection, erasure);
	for (int left = ROWS_PER_STEP; left > 0 && n_done < erasure->n_sources; left--) {
		left -= delete_within(connection, erasure->sources[n_done], erasure, left);
		if (left)
			finish_source(connection, erasure->sources[n_done++], erasure);
	}
	if (!database_commit(store->database, error))
		return STEP_FAILED;
	erasure->progress = n_done;
	return n_done < erasure->n_sources ? STEP_MORE : STEP_DONE;
}
