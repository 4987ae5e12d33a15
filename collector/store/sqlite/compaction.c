/*
 * Compaction. A compaction sums a bucket's uncompacted blocks of the tier below, and any
 * uncompacted block that the bucket already has, into a new block. The summing is done on a reader,
 * so ingest waits only for the swap. Nothing else changes or deletes blocks meanwhile: maintenance
 * has one thread.
 */
#include "collector/store/block_facts.h"
#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/state.h"

/* What one compaction and one step take on. A bucket with more is compacted in several goes. */
#define MAX_INPUTS 128
#define MAX_INPUT_BYTES (8 * MIB)
#define MAX_SERIES_FACTS_BYTES (32 * MIB) /* in memory */
#define MAX_COMPACTIONS 128
#define DAMAGED_RETRY_NS (60 * NS_PER_S)

/* Blocks that stay for the whole retention are worth more effort. */
static int zstd_level(unsigned tier)
{
	return tiers[tier].keep_ns ? 1 : 3;
}

struct input {
	unsigned tier;
	int64_t start_ns, id;
};

struct compaction {
	struct block_key key;
	int64_t dictionary; /* of its first input, and so of all */
	struct input inputs[MAX_INPUTS];
	size_t n_inputs, input_bytes;
	GString *facts, *series_facts;
	Cells *cells; /* NULL if there was nothing to compact */
	bool damaged;
};

/* What a compaction has read, until it is merged. */
struct gathered {
	BlockFacts *block_facts;
	SeriesFacts *series_facts;
	GPtrArray *readers;
	GStringChunk *blobs;
};

static void compaction_free(void *data)
{
	struct compaction *compaction = data;

	g_string_free(compaction->facts, true);
	g_string_free(compaction->series_facts, true);
	g_clear_pointer(&compaction->cells, cells_free);
	g_free(compaction);
}

static bool gather_cells(Connection *connection, struct compaction *compaction, int64_t id,
			 struct gathered *gathered)
{
	struct cursor blobs[CELLS_BLOBS];
	G_GNUC_UNUSED g_autoptr(Rows) rows =
		blocks_select_cells(connection, id, CELLS_BLOBS, blobs);
	size_t bytes = blobs[BLOB_RUNS].left + blobs[BLOB_ROWS].left + blobs[BLOB_CPUS].left;
	CellReader *reader;

	if (connection->failure ||
	    (compaction->n_inputs && compaction->input_bytes + bytes > MAX_INPUT_BYTES))
		return false;
	for (unsigned i = 0; i < CELLS_BLOBS; i++)
		if (blobs[i].left)
			blobs[i].at = (const uint8_t *)g_string_chunk_insert_len(
				gathered->blobs, (const char *)blobs[i].at, blobs[i].left);
	reader = cell_reader_new();
	cell_reader_open(reader, blobs, CELLS_BLOBS);
	g_ptr_array_add(gathered->readers, reader);
	compaction->input_bytes += bytes;
	return true;
}

static void gather(Connection *connection, struct compaction *compaction, unsigned tier,
		   struct gathered *gathered)
{
	int64_t end_ns = compaction->key.start_ns + tiers[compaction->key.tier].width_ns;
	g_autoptr(Rows) rows = connection_select(
		connection,
		"SELECT start, id, dictionary, facts FROM blocks WHERE source = ? AND compacted = ?"
		" AND tier = ? AND start >= ? AND start < ?",
		VALUES(INTEGER(compaction->key.source), INTEGER(blocks_start_compacted(tier)),
		       INTEGER(tier), INTEGER(compaction->key.start_ns), INTEGER(end_ns)));

	while (compaction->n_inputs < MAX_INPUTS &&
	       series_facts_bytes(gathered->series_facts) < MAX_SERIES_FACTS_BYTES &&
	       connection_next(connection, rows)) {
		struct input input = { tier, rows_integer(rows, 0), rows_integer(rows, 1) };

		if (!compaction->n_inputs)
			compaction->dictionary = rows_integer(rows, 2);
		if (compaction->dictionary != rows_integer(rows, 2))
			continue;
		if (!gather_cells(connection, compaction, input.id, gathered) ||
		    !block_facts_add(gathered->block_facts, rows_blob(rows, 3), NULL,
				     &connection->failure))
			break;
		blocks_read_series_facts(connection, input.id, NULL, gathered->series_facts);
		compaction->inputs[compaction->n_inputs++] = input;
	}
}

static void compute(Connection *connection, struct compaction *compaction)
{
	g_autoptr(BlockFacts) block_facts = block_facts_new();
	g_autoptr(GPtrArray) readers =
		g_ptr_array_new_with_free_func((GDestroyNotify)cell_reader_free);
	g_autoptr(GStringChunk) blobs = g_string_chunk_new(16 * KIB);
	g_autoptr(SeriesFacts) series_facts = series_facts_new();
	struct gathered gathered = { block_facts, series_facts, readers, blobs };

	gather(connection, compaction, compaction->key.tier - 1, &gathered);
	if (!compaction->n_inputs)
		return;
	gather(connection, compaction, compaction->key.tier, &gathered);
	if (connection->failure)
		return;
	block_facts_pack(block_facts, compaction->facts);
	series_facts_pack(series_facts, NULL, zstd_level(compaction->key.tier),
			  compaction->series_facts);
	compaction->input_bytes += series_facts_bytes(series_facts);
	compaction->cells = cells_merge((CellReader *const *)readers->pdata, readers->len,
					zstd_level(compaction->key.tier), &connection->failure);
}

/* All of one tier, the finest that has any due, so that none needs another's result. */
static void list_due(Connection *connection, int64_t now_ns, GPtrArray *compactions)
{
	for (unsigned tier = 1; tier < TIERS && !compactions->len; tier++) {
		g_autoptr(Rows) rows = connection_select(
			connection,
			"SELECT source, start FROM compactions WHERE tier = ? AND due <= ? ORDER "
			"BY due"
			" LIMIT ?",
			VALUES(INTEGER(tier), INTEGER(now_ns), INTEGER(MAX_COMPACTIONS)));

		while (connection_next(connection, rows)) {
			struct compaction *compaction = g_new0(struct compaction, 1);

			compaction->key = (struct block_key){ rows_integer(rows, 0), tier,
							      rows_integer(rows, 1) };
			compaction->facts = g_string_new(NULL);
			compaction->series_facts = g_string_new(NULL);
			g_ptr_array_add(compactions, compaction);
		}
	}
}

static bool compute_due(SqliteStore *store, int64_t now_ns, GPtrArray *compactions, GError **error)
{
	Connection *connection = database_read(store->database, error);
	size_t bytes = 0;
	unsigned n_done = 0;
	bool done;

	if (!connection)
		return false;
	list_due(connection, now_ns, compactions);
	done = connection_check(connection, error);
	while (done && n_done < compactions->len && bytes < MAX_INPUT_BYTES / 2) {
		struct compaction *compaction = compactions->pdata[n_done++];

		database_step_aside(store->database, connection);
		compute(connection, compaction);
		compaction->damaged = connection_forget_damage(connection);
		done = connection_check(connection, error);
		bytes += compaction->input_bytes;
	}
	g_ptr_array_set_size(compactions, n_done);
	database_end_read(store->database, connection);
	return done;
}

#define THE_BLOCK " WHERE source = ? AND compacted = ? AND tier = ? AND start = ? AND id = ?"

static void apply(Connection *connection, const struct compaction *compaction)
{
	const struct block_key *key = &compaction->key;

	for (const struct input *input = compaction->inputs;
	     input < compaction->inputs + compaction->n_inputs; input++)
		connection_run(
			connection,
			input->tier == key->tier ? "DELETE FROM blocks" THE_BLOCK
						 : "UPDATE blocks SET compacted = 1" THE_BLOCK,
			VALUES(INTEGER(key->source), INTEGER(blocks_start_compacted(input->tier)),
			       INTEGER(input->tier), INTEGER(input->start_ns), INTEGER(input->id)));
	if (compaction->cells)
		blocks_insert(connection, *key, compaction->dictionary, compaction->facts,
			      compaction->series_facts, compaction->cells, 0);
	/* It stays queued if it left some out, or if a batch has come since it looked. */
	connection_run(
		connection,
		"DELETE FROM compactions WHERE tier = ?1 AND start = ?2 AND source = ?3 AND NOT "
		"EXISTS"
		" (SELECT 1 FROM blocks WHERE source = ?3 AND compacted = 0 AND tier = ?1 - 1"
		" AND start >= ?2 AND start < ?2 + ?4)",
		VALUES(INTEGER(key->tier), INTEGER(key->start_ns), INTEGER(key->source),
		       INTEGER(tiers[key->tier].width_ns)));
}

/* Until the repair, so that the other buckets go on. */
static void postpone(Connection *connection, struct block_key key, int64_t now_ns)
{
	connection_run(connection,
		       "UPDATE compactions SET due = ? WHERE tier = ? AND start = ? AND source = ?",
		       VALUES(INTEGER(now_ns + DAMAGED_RETRY_NS), INTEGER(key.tier),
			      INTEGER(key.start_ns), INTEGER(key.source)));
}

bool compaction_step(SqliteStore *store, int64_t now_ns, bool *more, GError **error)
{
	g_autoptr(GPtrArray) compactions = g_ptr_array_new_with_free_func(compaction_free);
	Connection *connection;

	if (!compute_due(store, now_ns, compactions, error))
		return false;
	if (!compactions->len)
		return true;
	*more = true;
	connection = database_write(store->database);
	for (unsigned i = 0; i < compactions->len; i++) {
		const struct compaction *compaction = compactions->pdata[i];

		if (compaction->damaged)
			postpone(connection, compaction->key, now_ns);
		else
			apply(connection, compaction);
	}
	return database_commit(store->database, error);
}
