#include "collector/store/sqlite/tiles.h"

/* A bucket's last window must end, and then waits for its turn to be uploaded. */
#define GRACE_NS (30 * NS_PER_S)
/* A backlog arrives in a burst, and is folded once rather than after each of its batches. */
#define QUIET_NS (10 * NS_PER_S)

void tiles_insert(Link *link, struct tile_key key, int64_t dictionary, const GString *facts,
		  const GString *series_facts, const Cells *cells, int64_t received_ns)
{
	struct value id;

	link_run(link, "INSERT INTO cells (runs, rows, cpus) VALUES (?, ?, ?)",
		 VALUES(PACKED(cells->blobs[BLOB_RUNS]), PACKED(cells->blobs[BLOB_ROWS]),
			PACKED(cells->blobs[BLOB_CPUS])));
	id = INTEGER(sqlite3_last_insert_rowid(link->db));
	if (series_facts->len)
		link_run(link, "INSERT INTO series_facts VALUES (?, ?)",
			 VALUES(id, PACKED(series_facts)));
	link_run(link, "INSERT INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?)",
		 VALUES(INTEGER(key.source), INTEGER(tiles_start_folded(key.tier)),
			INTEGER(key.tier), INTEGER(key.start_ns), id, INTEGER(dictionary),
			PACKED(facts)));
	for (unsigned tier = key.tier + 1; tier < TIERS; tier++) {
		int64_t start_ns = align_down(key.start_ns, tiers[tier].width_ns);
		int64_t due_ns = MAX(start_ns + tiers[tier].width_ns + GRACE_NS,
				     align_up(received_ns, NS_PER_S) + QUIET_NS);

		link_run(link,
			 "INSERT INTO folds VALUES (?1, ?2, ?3, ?4)"
			 " ON CONFLICT DO UPDATE SET due = ?4 WHERE due < ?4",
			 VALUES(INTEGER(tier), INTEGER(start_ns), INTEGER(key.source),
				INTEGER(due_ns)));
	}
}

void tiles_read_series_facts(Link *link, int64_t id, const char *event, SeriesFacts *table)
{
	g_autoptr(Rows) rows = link_select(link, "SELECT body FROM series_facts WHERE id = ?",
					   VALUES(INTEGER(id)));

	if (link_next(link, rows))
		series_facts_add_packed(table, rows_blob(rows, 0), event, &link->failure);
}

Rows *tiles_select_cells(Link *link, int64_t id, unsigned n_blobs, struct cursor *blobs)
{
	/* SQLite reads a long row only as far as the last column that is asked for. */
	static const char *const selects[CELLS_BLOBS] = {
		"SELECT runs FROM cells WHERE id = ?",
		"SELECT runs, rows FROM cells WHERE id = ?",
		"SELECT runs, rows, cpus FROM cells WHERE id = ?",
	};
	Rows *rows = link_select(link, selects[n_blobs - 1], VALUES(INTEGER(id)));
	bool found = link_next(link, rows);

	for (unsigned i = 0; i < n_blobs; i++)
		blobs[i] = found ? rows_blob(rows, i) : cursor_over(NULL, 0);
	return rows;
}
