/* All that is added between two commits is one transaction, which also stores the progress. */
#include "collector/store/sqlite/load.h"

#include "collector/store/block_facts.h"
#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/records.h"
#include "collector/store/sqlite/scan.h"
#include "tally/base/hex.h"

#define PROGRESS_KEY "progress"
#define ZSTD_LEVEL 1

struct SqliteLoad {
	SqliteStore *store;
	Connection *connection; /* NULL between transactions */
};

static Connection *writer(SqliteLoad *load)
{
	if (!load->connection)
		load->connection = database_write(load->store->database);
	return load->connection;
}

SqliteLoad *sqlite_load_open(const struct store_options *options, GError **error)
{
	SqliteStore *store = sqlite_backend.open(options, error);

	return store ? g_memdup2(&(SqliteLoad){ store }, sizeof(SqliteLoad)) : NULL;
}

bool sqlite_load_flush(SqliteLoad *load, GError **error)
{
	return database_trim(load->store->database) ||
	       tally_fail(error, TALLY_ERROR_NO_SPACE, "cannot move the log into the new store");
}

void sqlite_load_close(SqliteLoad *load)
{
	if (load->connection)
		database_roll_back(load->store->database);
	sqlite_backend.close(load->store);
	g_free(load);
}

static void add_source(void *self, const struct load_source *life)
{
	Connection *connection = writer(self);
	g_autoptr(GBytes) identity = source_identity_of(life->span.source);
	g_autoptr(Span) span = span_from(life);
	g_autoptr(Span) known = scan_find_span(connection, source_id(identity));

	if (known)
		span_merge(span, known);
	else
		records_insert_source(connection, life->span.source, identity);
	records_update_span(connection, source_id(identity), span);
}

static void add_block(void *self, const struct load_block *block, unsigned tier)
{
	Dictionaries *dictionaries = ((SqliteLoad *)self)->store->dictionaries;
	Connection *connection = writer(self);
	g_autoptr(Digest) digest = digest_of_block(block);
	g_autofree struct cell *rows = g_new(struct cell, digest->n_rows);
	g_autofree uint64_t *series = g_new(uint64_t, digest->n_series);
	/* By the data's own time, so that dictionaries are retired as they were at first. */
	g_autoptr(Dictionary) dictionary = dictionaries_add(
		dictionaries, digest, false, block->start_ns, &(struct numbered){ rows, series });
	g_autoptr(Cells) cells = cells_pack(rows, digest->n_rows);
	g_autoptr(BlockFacts) block_facts = block_facts_from(block->facts, block->n_facts);
	g_autoptr(SeriesFacts) table = series_facts_rekeyed(digest->series_facts, series);
	g_autoptr(GString) facts = g_string_new(NULL), series_facts = g_string_new(NULL);

	block_facts_pack(block_facts, facts);
	series_facts_pack(table, NULL, ZSTD_LEVEL, series_facts);
	dictionaries_save(dictionaries, connection, dictionary, block->start_ns);
	blocks_insert(connection,
		      (struct block_key){ source_id_of(block->source), tier, block->start_ns },
		      dictionary->id, facts, series_facts, cells, 0);
}

static void add_batch(void *self, const struct load_batch *batch)
{
	g_autoptr(GString) body = g_string_new(NULL);

	pack_section(body, batch->packed.at, batch->packed.left, ZSTD_LEVEL);
	records_insert_raw(writer(self), source_id_of(batch->source), batch->start_ns,
			   batch->sequence, body);
}

static struct value run_of(const char *hex, uint8_t id[static TALLY_ID_BYTES])
{
	size_t size = tally_hex_decode(hex, id, TALLY_ID_BYTES);

	return BLOB(id, size);
}

static void add_receipt(void *self, const struct load_receipt *receipt)
{
	uint8_t run[TALLY_ID_BYTES];

	connection_run(writer(self), "INSERT INTO receipts VALUES (?, ?, ?, ?)",
		       VALUES(run_of(receipt->run, run), INTEGER(receipt->first),
			      INTEGER(receipt->last), INTEGER(receipt->last_start_ns)));
}

/* Only other SQLite stores are loaded into this one, and they have no partial batches but stubs. */
static void add_partial(void *self, const struct load_partial *stub)
{
	g_autoptr(BlockFacts) block_facts = block_facts_from(stub->facts, stub->n_facts);
	g_autoptr(GString) facts = g_string_new(NULL);
	uint8_t run[TALLY_ID_BYTES];

	block_facts_pack(block_facts, facts);
	connection_run(writer(self), "INSERT INTO stubs VALUES (?, ?, ?, ?, ?, x'')",
		       VALUES(run_of(stub->source->run, run), INTEGER(stub->sequence),
			      INTEGER(source_id_of(stub->source)), INTEGER(stub->start_ns),
			      PACKED(facts)));
}

static void add_document(void *self, const struct store_document *document)
{
	size_t size;
	const void *body = g_bytes_get_data(document->body, &size);

	connection_run(writer(self), "INSERT INTO documents VALUES (?, ?, ?, ?)",
		       VALUES(TEXT(document->kind), TEXT(document->key),
			      INTEGER(document->expires_unix_ns), BLOB(body, size)));
}

static void set_horizons(void *self, const struct horizons *horizons)
{
	expiry_save_horizons(writer(self), *horizons);
}

static bool get_progress(void *self, struct load_progress *progress, GError **error)
{
	*progress = (struct load_progress){ 0 };
	return documents_list(((SqliteLoad *)self)->store, LOAD_DOCUMENT_KIND, PROGRESS_KEY,
			      load_read_progress, progress, error);
}

static bool commit(void *self, struct load_progress *progress, GError **error)
{
	g_autoptr(GBytes) body = g_bytes_new(progress, sizeof(*progress));
	SqliteLoad *load = self;

	connection_run(writer(load), "DELETE FROM documents WHERE kind = ?",
		       VALUES(TEXT(LOAD_DOCUMENT_KIND)));
	add_document(load, &(struct store_document){ LOAD_DOCUMENT_KIND, PROGRESS_KEY, body });
	load->connection = NULL;
	return database_commit(load->store->database, error);
}

const struct loader sqlite_loader = { add_source,   add_block,	  add_batch,
				      add_receipt,  add_partial,  add_document,
				      set_horizons, get_progress, commit };
