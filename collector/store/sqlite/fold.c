/*
 * Compaction. A fold sums a bucket's loose tiles of the tier below, and any loose tile that the
 * bucket already has, into a new tile. The summing is done on a reader, so ingest waits only for
 * the swap. Nothing else changes or deletes tiles meanwhile: maintenance has one thread.
 */
#include "collector/store/sqlite/sheet.h"
#include "collector/store/sqlite/tiles.h"
#include "collector/store/sqlite/vault.h"

/* What one fold and one step take on. A bucket with more is folded in several goes. */
#define MAX_INPUTS 128
#define MAX_INPUT_BYTES (8 * MIB)
#define MAX_SERIES_FACTS_BYTES (32 * MIB) /* in memory */
#define MAX_FOLDS 128

/* Tiles that stay for the whole retention are worth more effort. */
static int zstd_level(unsigned tier)
{
	return tiers[tier].keep_ns ? 1 : 3;
}

struct input {
	unsigned tier;
	int64_t start_ns, id;
};

struct fold {
	struct tile_key key;
	int64_t dictionary; /* of its first input, and so of all */
	struct input inputs[MAX_INPUTS];
	size_t n_inputs, input_bytes;
	GString *facts, *series_facts;
	Cells *cells; /* NULL if there was nothing to fold */
};

/* What a fold has read, until it is merged. */
struct gathered {
	Sheet *sheet;
	SeriesFacts *series_facts;
	GPtrArray *readers;
	GStringChunk *blobs;
};

static void fold_free(void *data)
{
	struct fold *fold = data;

	g_string_free(fold->facts, true);
	g_string_free(fold->series_facts, true);
	g_clear_pointer(&fold->cells, cells_free);
	g_free(fold);
}

static bool gather_cells(Link *link, struct fold *fold, int64_t id, struct gathered *gathered)
{
	struct cursor blobs[CELLS_BLOBS];
	G_GNUC_UNUSED g_autoptr(Rows) rows = tiles_select_cells(link, id, CELLS_BLOBS, blobs);
	size_t bytes = blobs[BLOB_RUNS].left + blobs[BLOB_ROWS].left + blobs[BLOB_CPUS].left;
	CellReader *reader;

	if (link->failure || (fold->n_inputs && fold->input_bytes + bytes > MAX_INPUT_BYTES))
		return false;
	for (unsigned i = 0; i < CELLS_BLOBS; i++)
		if (blobs[i].left)
			blobs[i].at = (const uint8_t *)g_string_chunk_insert_len(
				gathered->blobs, (const char *)blobs[i].at, blobs[i].left);
	reader = cell_reader_new();
	cell_reader_open(reader, blobs, CELLS_BLOBS);
	g_ptr_array_add(gathered->readers, reader);
	fold->input_bytes += bytes;
	return true;
}

static void gather(Link *link, struct fold *fold, unsigned tier, struct gathered *gathered)
{
	int64_t end_ns = fold->key.start_ns + tiers[fold->key.tier].width_ns;
	g_autoptr(Rows) rows = link_select(
		link,
		"SELECT start, id, dictionary, facts FROM tiles WHERE source = ? AND folded = ?"
		" AND tier = ? AND start >= ? AND start < ?",
		VALUES(INTEGER(fold->key.source), INTEGER(tiles_start_folded(tier)), INTEGER(tier),
		       INTEGER(fold->key.start_ns), INTEGER(end_ns)));

	while (fold->n_inputs < MAX_INPUTS &&
	       series_facts_bytes(gathered->series_facts) < MAX_SERIES_FACTS_BYTES &&
	       link_next(link, rows)) {
		struct input input = { tier, rows_integer(rows, 0), rows_integer(rows, 1) };

		if (!fold->n_inputs)
			fold->dictionary = rows_integer(rows, 2);
		if (fold->dictionary != rows_integer(rows, 2))
			continue;
		if (!gather_cells(link, fold, input.id, gathered) ||
		    !sheet_add(gathered->sheet, rows_blob(rows, 3), NULL, &link->failure))
			break;
		tiles_read_series_facts(link, input.id, NULL, gathered->series_facts);
		fold->inputs[fold->n_inputs++] = input;
	}
}

static bool compute(Link *link, struct fold *fold, GError **error)
{
	g_autoptr(Sheet) sheet = sheet_new();
	g_autoptr(GPtrArray) readers =
		g_ptr_array_new_with_free_func((GDestroyNotify)cell_reader_free);
	g_autoptr(GStringChunk) blobs = g_string_chunk_new(16 * KIB);
	g_autoptr(SeriesFacts) series_facts = series_facts_new();
	struct gathered gathered = { sheet, series_facts, readers, blobs };

	gather(link, fold, fold->key.tier - 1, &gathered);
	if (!fold->n_inputs)
		return link_check(link, error);
	gather(link, fold, fold->key.tier, &gathered);
	if (!link_check(link, error))
		return false;
	sheet_pack(sheet, fold->facts);
	series_facts_pack(series_facts, NULL, zstd_level(fold->key.tier), fold->series_facts);
	fold->input_bytes += series_facts_bytes(series_facts);
	fold->cells = cells_merge((CellReader *const *)readers->pdata, readers->len,
				  zstd_level(fold->key.tier), error);
	return fold->cells;
}

/* All of one tier, the finest that has any due, so that none needs another's result. */
static void list_due(Link *link, int64_t now_ns, GPtrArray *folds)
{
	for (unsigned tier = 1; tier < TIERS && !folds->len; tier++) {
		g_autoptr(Rows) rows = link_select(
			link,
			"SELECT source, start FROM folds WHERE tier = ? AND due <= ? ORDER BY due"
			" LIMIT ?",
			VALUES(INTEGER(tier), INTEGER(now_ns), INTEGER(MAX_FOLDS)));

		while (link_next(link, rows)) {
			struct fold *fold = g_new0(struct fold, 1);

			fold->key = (struct tile_key){ rows_integer(rows, 0), tier,
						       rows_integer(rows, 1) };
			fold->facts = g_string_new(NULL);
			fold->series_facts = g_string_new(NULL);
			g_ptr_array_add(folds, fold);
		}
	}
}

static bool compute_due(Vault *vault, int64_t now_ns, GPtrArray *folds, GError **error)
{
	Link *link = database_read(vault->database, error);
	size_t bytes = 0;
	unsigned n_done = 0;
	bool done;

	if (!link)
		return false;
	list_due(link, now_ns, folds);
	done = link_check(link, error);
	while (done && n_done < folds->len && bytes < MAX_INPUT_BYTES / 2) {
		struct fold *fold = folds->pdata[n_done++];

		database_step_aside(vault->database, link);
		done = compute(link, fold, error);
		bytes += fold->input_bytes;
	}
	g_ptr_array_set_size(folds, n_done);
	database_end_read(vault->database, link);
	return done;
}

#define THE_TILE " WHERE source = ? AND folded = ? AND tier = ? AND start = ? AND id = ?"

static void apply(Link *link, const struct fold *fold)
{
	const struct tile_key *key = &fold->key;

	for (const struct input *input = fold->inputs; input < fold->inputs + fold->n_inputs;
	     input++)
		link_run(link,
			 input->tier == key->tier ? "DELETE FROM tiles" THE_TILE
						  : "UPDATE tiles SET folded = 1" THE_TILE,
			 VALUES(INTEGER(key->source), INTEGER(tiles_start_folded(input->tier)),
				INTEGER(input->tier), INTEGER(input->start_ns),
				INTEGER(input->id)));
	if (fold->cells)
		tiles_insert(link, *key, fold->dictionary, fold->facts, fold->series_facts,
			     fold->cells, 0);
	/* It stays booked if it left some out, or if a batch has come since it looked. */
	link_run(link,
		 "DELETE FROM folds WHERE tier = ?1 AND start = ?2 AND source = ?3 AND NOT EXISTS"
		 " (SELECT 1 FROM tiles WHERE source = ?3 AND folded = 0 AND tier = ?1 - 1"
		 " AND start >= ?2 AND start < ?2 + ?4)",
		 VALUES(INTEGER(key->tier), INTEGER(key->start_ns), INTEGER(key->source),
			INTEGER(tiers[key->tier].width_ns)));
}

bool fold_step(Vault *vault, int64_t now_ns, bool *more, GError **error)
{
	g_autoptr(GPtrArray) folds = g_ptr_array_new_with_free_func(fold_free);
	Link *link;

	if (!compute_due(vault, now_ns, folds, error))
		return false;
	if (!folds->len)
		return true;
	*more = true;
	link = database_write(vault->database);
	for (unsigned i = 0; i < folds->len; i++)
		apply(link, folds->pdata[i]);
	return database_commit(vault->database, error);
}
