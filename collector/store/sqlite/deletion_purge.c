/*
 * Removes what erased data leaves behind: its rollups, its names in the dictionaries, and its bytes
 * in free pages and in the log.
 *
 * A dictionary is shared by all sources and its numbers must not change. So it is closed to new
 * batches, every block that uses it is read, and the entries that none needs are made blank.
 */
#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/deletion.h"
#include "collector/store/sqlite/state.h"

#define BYTES_PER_STEP (4 * MIB)
#define PAGES_PER_STEP 1024
#define BLOCK_BYTES 256 /* what reading a block, or looking for some, counts as at least */

G_STATIC_ASSERT(TIERS == 5);

struct progress {
	int64_t dictionary_id; /* the one in hand, or the last that was done */
	int64_t last_id;       /* later ones were begun after the data was erased */
	bool in_hand, was_current;
	Dictionary *dictionary; /* NULL until the puts that were using it have ended */
	bool *nodes, *series;	/* those that are needed */
	bool is_used;
	int64_t next_source;
};

static void drop_dictionary(struct progress *progress)
{
	g_clear_pointer(&progress->dictionary, dictionary_unref);
	g_free(progress->nodes);
	g_free(progress->series);
	*progress = (struct progress){ progress->dictionary_id, progress->last_id };
}

static void progress_free(void *progress)
{
	drop_dictionary(progress);
	g_free(progress);
}

static bool need_series(void *context, const char *event, uint64_t key,
			const struct tally_facts *facts, GError **error)
{
	struct progress *progress = context;

	if (key >= progress->dictionary->extent.series)
		return unpack_fail(error, "block");
	progress->series[key] = true;
	return true;
}

/* Notes what the block needs, and returns about how many bytes that read. */
static size_t read_block(struct progress *progress, Connection *connection, int64_t id,
			 CellReader *reader)
{
	g_autoptr(SeriesFacts) table = series_facts_new();
	struct cursor blobs[CELLS_BLOBS];
	G_GNUC_UNUSED g_autoptr(Rows) rows = blocks_select_cells(connection, id, BLOB_CPUS, blobs);
	GError **failure = &connection->failure;
	struct cell cell;

	progress->is_used = true;
	cell_reader_open(reader, blobs, BLOB_CPUS);
	for (struct run *run; !*failure && (run = cell_reader_next(reader));) {
		need_series(progress, NULL, run->series, NULL, failure);
		while (!*failure && run_next_row(run, &cell)) {
			if (cell_node(cell.key) < progress->dictionary->extent.nodes)
				progress->nodes[cell_node(cell.key)] = true;
			else
				unpack_fail(failure, "block");
		}
	}
	if (!*failure && cell_reader_check(reader, failure))
		blocks_read_series_facts(connection, id, NULL, table);
	if (!*failure)
		series_facts_each(table, need_series, progress, failure);
	return BLOCK_BYTES + blobs[BLOB_RUNS].left + blobs[BLOB_ROWS].left;
}

/* All in one transaction, since compaction moves a source's data from block to block. */
static size_t read_source(struct progress *progress, Connection *connection, int64_t source,
			  CellReader *reader)
{
	g_autoptr(Rows) rows = connection_select(
		connection,
		"SELECT blocks.id FROM dictionaries AS d CROSS JOIN blocks WHERE d.id = ?1 AND"
		" source = ?2 AND compacted IN (0, 1) AND tier IN (0, 1, 2, 3, 4) AND"
		" start > first_start - ?3 AND start <= last_start AND dictionary = ?1",
		VALUES(INTEGER(progress->dictionary_id), INTEGER(source),
		       INTEGER(tiers[TOP_TIER].width_ns)));
	size_t bytes = BLOCK_BYTES;

	while (connection_next(connection, rows))
		bytes += read_block(progress, connection, rows_integer(rows, 0), reader);
	return bytes;
}

/* False if there are more to read. */
static bool read_some_sources(struct progress *progress, Connection *connection)
{
	g_autoptr(CellReader) reader = cell_reader_new();
	g_autoptr(Rows) rows =
		connection_select(connection, "SELECT id FROM sources WHERE id >= ? ORDER BY id",
				  VALUES(INTEGER(progress->next_source)));

	for (size_t bytes = 0; connection_next(connection, rows);) {
		progress->next_source = rows_integer(rows, 0);
		if (bytes >= BYTES_PER_STEP)
			return false;
		bytes += read_source(progress, connection, progress->next_source, reader);
	}
	return true;
}

static enum step_result find_needed(SqliteStore *store, struct progress *progress, GError **error)
{
	Connection *connection = database_read(store->database, error);
	bool all_read = false, sound;

	if (!connection)
		return STEP_FAILED;
	if (!progress->dictionary)
		progress->dictionary = dictionaries_read(connection, progress->dictionary_id,
							 &connection->failure);
	if (progress->dictionary && !progress->nodes) {
		progress->nodes = g_new0(bool, progress->dictionary->extent.nodes);
		progress->series = g_new0(bool, progress->dictionary->extent.series);
		progress->next_source = INT64_MIN;
	}
	if (progress->dictionary)
		all_read = read_some_sources(progress, connection);
	sound = connection_check(connection, error);
	database_end_read(store->database, connection);
	return !sound ? STEP_FAILED : all_read ? STEP_DONE : STEP_MORE;
}

/* A blank node calls function 0 from the node before it, which packs to almost nothing. */
static void blank_unneeded(struct progress *progress)
{
	Dictionary *dictionary = progress->dictionary;
	g_autofree bool *functions = g_new0(bool, dictionary->extent.functions);

	for (uint32_t i = dictionary->extent.nodes - 1; i > 0; i--) {
		struct tally_tree_node *node = &dictionary->nodes[i];

		if (progress->nodes[i])
			progress->nodes[node->parent] = functions[node->function] = true;
		else
			*node = (struct tally_tree_node){ i - 1, 0 };
	}
	for (uint32_t i = 0; i < dictionary->extent.functions; i++)
		if (!functions[i])
			dictionary->functions[i] =
				(struct tally_function){ TALLY_FILE(NONE), "", "", 0, "", "" };
	for (uint32_t i = 0; i < dictionary->extent.series; i++) {
		if (progress->series[i])
			continue;
		dictionary->series[i].event = "";
		dictionary->series[i].labels.n_labels = 0;
	}
}

static bool scrub_dictionary(SqliteStore *store, struct progress *progress, GError **error)
{
	enum step_result result = find_needed(store, progress, error);

	if (result != STEP_DONE)
		return result == STEP_MORE;
	blank_unneeded(progress);
	if (!dictionaries_replace(store->dictionaries, store->database, progress->dictionary,
				  progress->is_used, error))
		return false;
	/* Or each deletion would leave one more copy of the fleet's stacks. */
	if (progress->was_current && progress->is_used)
		dictionaries_resume(store->dictionaries, progress->dictionary);
	drop_dictionary(progress);
	return true;
}

/* Takes the next dictionary in hand, or else gives some space back. */
static enum step_result take_next(SqliteStore *store, const struct purge *purge, GError **error)
{
	struct progress *progress = purge->progress;
	Connection *connection = database_write(store->database);
	int64_t id = connection_integer(
		connection,
		"SELECT min(id) FROM dictionaries WHERE id > ? AND id <= ? AND first_start < ? AND"
		" last_start > ?",
		VALUES(INTEGER(progress->dictionary_id), INTEGER(progress->last_id),
		       INTEGER(purge->to_ns), INTEGER(purge->from_ns - tiers[TOP_TIER].width_ns)),
		0);
	int64_t free_pages = connection_integer(connection, "PRAGMA freelist_count", NULL, 0);
	bool is_last = free_pages <= PAGES_PER_STEP;

	if (!id)
		connection_run(connection,
			       "PRAGMA incremental_vacuum(" G_STRINGIFY(PAGES_PER_STEP) ")", NULL);
	if (!database_commit(store->database, error))
		return STEP_FAILED;
	if (id) {
		progress->dictionary_id = id;
		progress->in_hand = true;
		progress->was_current = dictionaries_close(store->dictionaries, id);
	}
	if (id || !is_last)
		return STEP_MORE;
	return database_trim(store->database) ? STEP_DONE : STEP_WAITING;
}

static bool begin(SqliteStore *store, struct purge *purge, GError **error)
{
	Connection *connection = database_write(store->database);
	struct progress progress = { .last_id = connection_integer(
					     connection, "SELECT max(id) FROM dictionaries", NULL,
					     0) };

	for (unsigned tier = 1; tier < TIERS; tier++)
		connection_run(connection,
			       "DELETE FROM rollups WHERE tier = ? AND start > ? AND start < ?",
			       VALUES(INTEGER(tier), INTEGER(purge->from_ns - tiers[tier].width_ns),
				      INTEGER(purge->to_ns)));
	if (!database_commit(store->database, error))
		return false;
	purge->progress = g_memdup2(&progress, sizeof(progress));
	purge->free_progress = progress_free;
	return true;
}

enum step_result deletion_purge(void *store, struct purge *purge, GError **error)
{
	struct progress *progress = purge->progress;

	if (progress && !progress->in_hand)
		return take_next(store, purge, error);
	return (progress ? scrub_dictionary(store, progress, error) : begin(store, purge, error))
		       ? STEP_MORE
		       : STEP_FAILED;
}
