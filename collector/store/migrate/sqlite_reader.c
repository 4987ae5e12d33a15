/*
 * Each row of a table is one piece. A block counts where its tier is the finest that is kept of its
 * time. So does a block of a finer tier that was never summed into the next, such as a late
 * batch's. All other blocks repeat those.
 */
#include "collector/store/migrate/sqlite_reader.h"

#include <xxhash.h>

#include "collector/store/migrate/sqlite_block.h"
#include "collector/store/migrate/v1.h"
#include "tally/base/hex.h"

#define APPLICATION_ID 0x54414c59
#define RAW_HORIZON 5 /* its position, after those of the tiers */

static const struct sqlite_format *const formats[] = { NULL, &sqlite_format_v1, &sqlite_format_v2 };

struct SqliteReader {
	struct load_reader view;
	Connection *connection;
	const struct sqlite_format *format;
	GHashTable *sources; /* from a stored id to its struct load_source */
	GArray *facts, *samples;
	struct sqlite_dictionary dictionary; /* with no owner until a block needs it */
	int64_t dictionary_id;
	unsigned tier; /* of the blocks being read */
	size_t n_blocks, n_damaged_blocks;
};

static const struct load_source *find_source(SqliteReader *reader, int64_t id)
{
	return g_hash_table_lookup(reader->sources, GSIZE_TO_POINTER(id));
}

static const char *text_at(Rows *rows, int column)
{
	return (const char *)sqlite3_column_text(rows, column) ?: "";
}

/* Clears the reader's failure if that is damage, and says whether it was. */
static bool forgive_damage(SqliteReader *reader)
{
	GError **failure = &reader->connection->failure;
	bool is_damage = *failure && (*failure)->code == TALLY_ERROR_DAMAGED;

	if (is_damage)
		g_clear_error(failure);
	return is_damage;
}

static void read_source(SqliteReader *reader, Rows *rows, Load *load)
{
	const struct load_source *life = find_source(reader, rows_integer(rows, 0));

	if (life)
		load_add_source(load, life);
	else
		load_add_damage(load, NULL, rows_integer(rows, 1), rows_integer(rows, 2) + 1,
				false);
}

static void read_receipt(SqliteReader *reader, Rows *rows, Load *load)
{
	load_add_receipt(load,
			 &(struct load_receipt){ text_at(rows, 0), rows_integer(rows, 1),
						 rows_integer(rows, 2), rows_integer(rows, 3) });
}

static void read_document(SqliteReader *reader, Rows *rows, Load *load)
{
	struct cursor bytes = rows_blob(rows, 3);
	g_autoptr(GBytes) body = g_bytes_new(bytes.at, bytes.left);

	load_add_document(load, &(struct store_document){ text_at(rows, 0), text_at(rows, 1), body,
							  rows_integer(rows, 2) });
}

/* Fills `reader->facts`. */
static bool read_facts(SqliteReader *reader, struct cursor packed, const struct store_span *span)
{
	g_array_set_size(reader->facts, 0);
	if (!sqlite_block_facts(packed, reader->facts, &reader->connection->failure))
		return false;
	for (unsigned i = 0; i < reader->facts->len; i++) {
		struct store_facts *row = &g_array_index(reader->facts, struct store_facts, i);
		size_t event = 0;

		while (span->events[event] && !g_str_equal(span->events[event], row->event))
			event++;
		if (!span->events[event])
			return v1_damaged(&reader->connection->failure, "block");
		row->measure = span->measures[event];
	}
	return true;
}

/* Here and below, a row whose source is gone had expired, or is covered by its damage. */
static void read_stub(SqliteReader *reader, Rows *rows, Load *load)
{
	const struct load_source *life = find_source(reader, rows_integer(rows, 0));

	if (life && read_facts(reader, rows_blob(rows, 3), &life->span))
		load_add_partial(load,
				 &(struct load_partial){ life->span.source, rows_integer(rows, 1),
							 rows_integer(rows, 2), 0, true,
							 (const void *)reader->facts->data,
							 reader->facts->len });
	/* Its full batch will count as a repeat, and answers go on saying that it has no stacks. */
	forgive_damage(reader);
}

/* The run, as the table of stubs has it. */
static GBytes *run_of(const struct store_source *source)
{
	uint8_t run[TALLY_ID_BYTES];

	return g_bytes_new(run, tally_hex_decode(source->run, run, sizeof(run)));
}

#define RUN(bytes) BLOB(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes))

static void read_batch(SqliteReader *reader, Rows *rows, Load *load)
{
	const struct load_source *life = find_source(reader, rows_integer(rows, 0));
	g_autoptr(GBytes) run = life ? run_of(life->span.source) : NULL;
	g_autoptr(GString) buffer = g_string_new(NULL);
	struct load_batch batch = { NULL, rows_integer(rows, 1), rows_integer(rows, 2) };
	struct cursor body = rows_blob(rows, 3);

	if (!life)
		return;
	batch.source = life->span.source;
	batch.packed = v1_section(&body, buffer);
	if (batch.packed.failed) {
		load_add_damage(load, batch.source, batch.start_ns, batch.start_ns + 1, true);
		return;
	}
	batch.stub = connection_integer(reader->connection,
					"SELECT 1 FROM stubs WHERE run = ? AND sequence = ?",
					VALUES(RUN(run), INTEGER(batch.sequence)), 0);
	if (!reader->connection->failure)
		load_add_batch(load, &batch);
}

/* A stub's block is named by its sequence number, so that its full batch can replace it. */
static uint64_t part_of(SqliteReader *reader, const struct load_block *block, Rows *rows)
{
	uint64_t part = LOAD_PART_SUM | rows_integer(rows, 2);
	struct cursor facts = rows_blob(rows, 3);
	g_autoptr(GBytes) run = NULL;

	if (!block->n_facts || block->facts[0].facts.sum[SUM_STUBS] != 1)
		return part;
	run = run_of(block->source);
	return connection_integer(reader->connection,
				  "SELECT min(sequence) FROM stubs WHERE run = ? AND source = ? AND"
				  " start = ? AND facts = ? HAVING count(*) = 1",
				  VALUES(RUN(run), INTEGER(rows_integer(rows, 0)),
					 INTEGER(block->start_ns), BLOB(facts.at, facts.left)),
				  part);
}

static bool read_samples(SqliteReader *reader, int64_t id)
{
	Connection *connection = reader->connection;
	g_autoptr(Rows) rows = NULL;

	if (!reader->dictionary.owner) {
		g_autoptr(Rows) chunks = connection_select(
			connection,
			"SELECT body FROM chunks WHERE dictionary = ? ORDER BY sealed DESC, id",
			VALUES(INTEGER(reader->dictionary_id)));

		reader->dictionary = reader->format->read_dictionary(connection, chunks);
		/* It has the entries before the damage, which is all that some blocks need. */
		forgive_damage(reader);
	}
	rows = connection_select(connection, "SELECT runs, rows, cpus FROM cells WHERE id = ?",
				 VALUES(INTEGER(id)));
	if (!connection_next(connection, rows))
		return !connection->failure && v1_damaged(&connection->failure, "block");
	g_array_set_size(reader->samples, 0);
	return sqlite_block_samples(rows_blob(rows, 0), rows_blob(rows, 1), rows_blob(rows, 2),
				    &reader->dictionary, reader->samples, &connection->failure);
}

static bool check_key(void *reader, const char *event, uint64_t key,
		      const struct tally_facts *facts, GError **error)
{
	return key < ((SqliteReader *)reader)->dictionary.n_series || v1_damaged(error, "block");
}

static void copy_block(SqliteReader *reader, const struct load_source *life, Rows *rows, Load *load)
{
	g_autoptr(SeriesFacts) series_facts = NULL;
	Connection *connection = reader->connection;
	struct load_block block;

	if (!read_facts(reader, rows_blob(rows, 3), &life->span) ||
	    !read_samples(reader, rows_integer(rows, 2)))
		return;
	if (reader->format->read_series_facts)
		series_facts = reader->format->read_series_facts(connection, rows_integer(rows, 2));
	if (series_facts && !connection->failure)
		series_facts_each(series_facts, check_key, reader, &connection->failure);
	block = (struct load_block){ .source = life->span.source,
				     .start_ns = rows_integer(rows, 1),
				     .facts = (const void *)reader->facts->data,
				     .n_facts = reader->facts->len,
				     .samples = (const void *)reader->samples->data,
				     .n_samples = reader->samples->len,
				     .series_facts = series_facts,
				     .series = reader->dictionary.series,
				     .functions = reader->dictionary.functions,
				     .nodes = reader->dictionary.nodes };
	block.part = part_of(reader, &block, rows);
	if (!connection->failure)
		load_add_block(load, &block);
}

static void read_block(SqliteReader *reader, Rows *rows, Load *load)
{
	const struct load_source *life = find_source(reader, rows_integer(rows, 0));
	int64_t start_ns = rows_integer(rows, 1);

	if (!life)
		return;
	reader->n_blocks++;
	copy_block(reader, life, rows, load);
	if (!forgive_damage(reader))
		return;
	reader->n_damaged_blocks++;
	load_add_damage(load, life->span.source, start_ns,
			start_ns + (reader->tier ? tiers[reader->tier].width_ns : 1), false);
}

typedef void (*row_fn)(SqliteReader *reader, Rows *rows, Load *load);

static bool read_rows(SqliteReader *reader, const char *sql, const struct value *values,
		      row_fn read_row, Load *load, GError **error)
{
	g_autoptr(Rows) rows = connection_select(reader->connection, sql, values);

	while (connection_next(reader->connection, rows)) {
		if (!load_wants_piece(load))
			continue;
		read_row(reader, rows, load);
		if (!reader->connection->failure && !load_end_piece(load, error))
			return false;
	}
	return connection_check(reader->connection, error);
}

/* The oldest first. `first_ns` and `last_ns` bound the starts of the dictionary's windows. */
static bool read_blocks(SqliteReader *reader, int64_t first_ns, int64_t last_ns, Load *load,
			GError **error)
{
	const int64_t *since = reader->view.horizons.tier_ns;

	for (unsigned tier = TIERS; tier--;) {
		int64_t to_ns = MIN(tier ? since[tier - 1] : INT64_MAX, last_ns + 1);

		reader->tier = tier;
		for (int compacted = 1; compacted >= 0; compacted--) {
			int64_t from_ns = MAX(since[compacted ? tier : TOP_TIER],
					      align_down(first_ns, tiers[tier].width_ns));

			if (!read_rows(
				    reader,
				    "SELECT source, start, id, facts FROM blocks WHERE compacted = "
				    "?"
				    " AND tier = ? AND start >= ? AND start < ? AND dictionary = ?"
				    " ORDER BY start, source, id",
				    VALUES(INTEGER(compacted), INTEGER(tier), INTEGER(from_ns),
					   INTEGER(to_ns), INTEGER(reader->dictionary_id)),
				    read_block, load, error))
				return false;
		}
	}
	return true;
}

/* One at a time, which bounds memory by the largest. */
static bool read_dictionaries(SqliteReader *reader, Load *load, GError **error)
{
	g_autoptr(Rows) rows = connection_select(
		reader->connection,
		"SELECT id, first_start, last_start FROM dictionaries ORDER BY id", NULL);
	bool done = true;

	while (done && connection_next(reader->connection, rows)) {
		reader->dictionary_id = rows_integer(rows, 0);
		done = read_blocks(reader, rows_integer(rows, 1), rows_integer(rows, 2), load,
				   error);
		g_clear_pointer(&reader->dictionary.owner, reader->format->free_dictionary);
	}
	return done && connection_check(reader->connection, error);
}

static bool read_all(void *self, Load *load, GError **error)
{
	static const struct {
		const char *sql;
		row_fn read_row;
	} tables[] = {
		{ "SELECT id, first_start, last_start FROM sources ORDER BY id", read_source },
		{ "SELECT lower(hex(run)), first, last, last_start FROM receipts ORDER BY run, "
		  "first",
		  read_receipt },
		{ "SELECT source, start, sequence, facts FROM stubs ORDER BY run, sequence",
		  read_stub },
		{ "SELECT kind, key, expires, body FROM documents ORDER BY rowid", read_document },
		{ "SELECT source, start, sequence, body FROM raw ORDER BY id", read_batch },
	};
	SqliteReader *reader = self;

	reader->n_blocks = reader->n_damaged_blocks = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		if (!read_rows(reader, tables[i].sql, NULL, tables[i].read_row, load, error))
			return false;
	if (!read_dictionaries(reader, load, error))
		return false;
	return !load_is_mostly_damaged(reader->n_damaged_blocks, reader->n_blocks) ||
	       tally_fail(error, TALLY_ERROR_DAMAGED,
			  "it holds %zu damaged blocks, which is most of them\n"
			  "  restore it from a backup, or move it away to start afresh",
			  reader->n_damaged_blocks);
}

/* Storing, compacting or expiring anything changes what one of these gives. */
static uint64_t fingerprint(Connection *connection)
{
	static const char *const selects[] = {
		"SELECT position || ' ' || start FROM horizons",
		"SELECT span FROM sources",
		"SELECT first || ' ' || last FROM receipts",
		"SELECT count(*) || ' ' || total(sequence) FROM stubs",
		"SELECT count(*) || ' ' || total(id) FROM blocks",
		"SELECT count(*) FROM raw",
		"SELECT kind || key || expires || ' ' || length(body) FROM documents",
		"SELECT body FROM documents WHERE length(body) < 65536",
	};
	uint64_t hash = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(selects); i++) {
		g_autoptr(Rows) rows = connection_select(connection, selects[i], NULL);

		while (connection_next(connection, rows)) {
			struct cursor value = rows_blob(rows, 0);

			hash = XXH3_64bits_withSeed(value.at, value.left, hash);
		}
	}
	return hash | 1;
}

static void read_horizons(Connection *connection, struct horizons *horizons)
{
	static const char sql[] = "SELECT start FROM horizons WHERE position = ?";

	G_STATIC_ASSERT(TIERS == RAW_HORIZON);
	for (unsigned tier = 0; tier < TIERS; tier++)
		horizons->tier_ns[tier] =
			connection_integer(connection, sql, VALUES(INTEGER(tier)), 0);
	horizons->raw_ns = connection_integer(connection, sql, VALUES(INTEGER(RAW_HORIZON)), 0);
}

static void read_sources(SqliteReader *reader)
{
	g_autoptr(Rows) rows = connection_select(reader->connection,
						 "SELECT id, identity, span FROM sources", NULL);

	while (connection_next(reader->connection, rows)) {
		int64_t id = rows_integer(rows, 0);
		struct load_source *source = reader->format->read_source(
			reader->connection, id, rows_blob(rows, 1), rows_blob(rows, 2));

		if (source)
			g_hash_table_insert(reader->sources, GSIZE_TO_POINTER(id), source);
		else
			forgive_damage(reader);
	}
}

static int version_of(Connection *connection)
{
	return connection_integer(connection, "PRAGMA application_id", NULL, 0) == APPLICATION_ID
		       ? connection_integer(connection, "PRAGMA user_version", NULL, 0)
		       : 0;
}

int sqlite_reader_version(const char *path)
{
	Connection *connection = connection_open(path, NULL);
	int version = connection ? version_of(connection) : 0;

	g_clear_pointer(&connection, connection_close);
	return version;
}

SqliteReader *sqlite_reader_open(const char *path, GError **error)
{
	g_autoptr(SqliteReader) reader = g_new0(SqliteReader, 1);
	int version;

	reader->facts = g_array_new(false, false, sizeof(struct store_facts));
	reader->samples = g_array_new(false, false, sizeof(struct load_sample));
	reader->connection = connection_open(path, error);
	if (!reader->connection)
		return NULL;
	connection_script(reader->connection, "BEGIN");
	version = version_of(reader->connection);
	if (!connection_check(reader->connection, error))
		return NULL;
	if (version < 1 || version >= (int)G_N_ELEMENTS(formats)) {
		tally_error_set(error, version < 1 ? TALLY_ERROR_INVALID : TALLY_ERROR_NEWER_FORMAT,
				"%s is not a store that this collector can read\n"
				"  name the right --data, or run the newer collector that wrote it",
				path);
		return NULL;
	}
	reader->format = formats[version];
	if (reader->format->views)
		connection_script(reader->connection, reader->format->views);
	reader->sources = g_hash_table_new_full(NULL, NULL, NULL, reader->format->free_source);
	reader->view =
		(struct load_reader){ reader, fingerprint(reader->connection), .read = read_all };
	read_horizons(reader->connection, &reader->view.horizons);
	read_sources(reader);
	return connection_check(reader->connection, error) ? g_steal_pointer(&reader) : NULL;
}

void sqlite_reader_close(SqliteReader *reader)
{
	g_clear_pointer(&reader->sources, g_hash_table_unref);
	g_clear_pointer(&reader->connection, connection_close);
	g_array_unref(reader->facts);
	g_array_unref(reader->samples);
	g_free(reader);
}

const struct load_reader *sqlite_reader_view(const SqliteReader *reader)
{
	return &reader->view;
}

bool sqlite_reader_remove_log(SqliteReader *reader, GError **error)
{
	connection_script(reader->connection, "COMMIT; PRAGMA journal_mode = DELETE");
	if (sqlite3_errcode(reader->connection->db) == SQLITE_BUSY)
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"another program has it open\n"
			"  let that end, such as a backup, and start the collector again");
	return connection_check(reader->connection, error);
}
