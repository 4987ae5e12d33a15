#include "collector/store/sqlite/blocks.h"

/* A bucket's last window must end, and then waits for its turn to be uploaded. */
#define GRACE_NS (30 * NS_PER_S)
/* A backlog arrives in a burst, and is compacted once rather than after each of its batches. */
#define QUIET_NS (10 * NS_PER_S)

void blocks_insert(Connection *connection, struct block_key key, int64_t dictionary,
		   const GString *facts, const GString *series_facts, const Cells *cells,
		   int64_t received_ns)
{
	struct value id;

	connection_run(connection, "INSERT INTO cells (runs, rows, cpus) VALUES (?, ?, ?)",
		       VALUES(PACKED(cells->blobs[BLOB_RUNS]), PACKED(cells->blobs[BLOB_ROWS]),
			      PACKED(cells->blobs[BLOB_CPUS])));
	id = INTEGER(sqlite3_last_insert_rowid(connection->db));
	connection_run(connection, "INSERT INTO series_facts VALUES (?, ?)",
		       VALUES(id, PACKED(series_facts)));
	connection_run(connection, "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)",
		       VALUES(INTEGER(key.source), INTEGER(blocks_start_compacted(key.tier)),
			      INTEGER(key.tier), INTEGER(key.start_ns), id, INTEGER(dictionary),
			      PACKED(facts)));
	for (unsigned tier = key.tier + 1; tier < TIERS; tier++) {
		int64_t start_ns = align_down(key.start_ns, tiers[tier].width_ns);
		int64_t due_ns = MAX(start_ns + tiers[tier].width_ns + GRACE_NS,
				     align_up(received_ns, NS_PER_S) + QUIET_NS);

		connection_run(connection,
			       "INSERT INTO compactions VALUES (?1, ?2, ?3, ?4)"
			       " ON CONFLICT DO UPDATE SET due = ?4 WHERE due < ?4",
			       VALUES(INTEGER(tier), INTEGER(start_ns), INTEGER(key.source),
				      INTEGER(due_ns)));
	}
}

void blocks_reopen_bucket(Connection *connection, struct block_key key)
{
	const struct value *bucket =
		VALUES(INTEGER(key.source), INTEGER(key.tier), INTEGER(key.start_ns),
		       INTEGER(key.start_ns + tiers[key.tier].width_ns));

	connection_run(connection,
		       "DELETE FROM blocks WHERE source = ?1 AND compacted IN (0, 1) AND"
		       " tier = ?2 AND start >= ?3 AND start < ?4",
		       bucket);
	if (connection_run(connection,
			   "UPDATE blocks SET compacted = 0 WHERE source = ?1 AND compacted = 1 AND"
			   " tier = ?2 - 1 AND start >= ?3 AND start < ?4",
			   bucket))
		connection_run(connection,
			       "INSERT OR IGNORE INTO compactions VALUES (?2, ?3, ?1, ?4)", bucket);
}

/* Every block has a row in each table of its parts. */
static bool has_row(Connection *connection, Rows *rows)
{
	return connection_next(connection, rows) ||
	       (!connection->failure && unpack_fail(&connection->failure, "block"));
}

void blocks_read_series_facts(Connection *connection, int64_t id, const char *event,
			      SeriesFacts *table)
{
	g_autoptr(Rows) rows = connection_select(
		connection, "SELECT body FROM series_facts WHERE id = ?", VALUES(INTEGER(id)));

	if (has_row(connection, rows) && rows_blob(rows, 0).left)
		series_facts_add_packed(table, rows_blob(rows, 0), event, &connection->failure);
}

Rows *blocks_select_cells(Connection *connection, int64_t id, unsigned n_blobs,
			  struct cursor *blobs)
{
	/* SQLite reads a long row only as far as the last column that is asked for. */
	static const char *const selects[CELLS_BLOBS] = {
		"SELECT runs FROM cells WHERE id = ?",
		"SELECT runs, rows FROM cells WHERE id = ?",
		"SELECT runs, rows, cpus FROM cells WHERE id = ?",
	};
	Rows *rows = connection_select(connection, selects[n_blobs - 1], VALUES(INTEGER(id)));
	bool found = has_row(connection, rows);

	for (unsigned i = 0; i < n_blobs; i++)
		blobs[i] = found ? rows_blob(rows, i) : cursor_over(NULL, 0);
	return rows;
}
