/*
 * Each row of a table is one piece. A tile counts where its tier is the finest that is kept of its
 * time. So does a tile of a finer tier that was never summed into the next, such as a late batch's.
 * All other tiles repeat those.
 */
#include "collector/store/migrate/sqlite_reader.h"

#include <xxhash.h>

#include "collector/store/migrate/sqlite_tile.h"
#include "collector/store/migrate/v1.h"

#define APPLICATION_ID 0x54414c59
#define RAW_HORIZON 5 /* its position, after those of the tiers */

static const struct sqlite_format *const formats[] = { NULL, &sqlite_format_v1, &sqlite_format_v2 };

struct SqliteReader {
	struct load_reader view;
	Link *link;
	const struct sqlite_format *format;
	GHashTable *sources; /* from a stored id to its struct load_source */
	GArray *facts, *samples;
	struct sqlite_dictionary dictionary; /* with no owner until a tile needs it */
	int64_t dictionary_id;
};

static const struct load_source *find_source(SqliteReader *reader, int64_t id)
{
	return g_hash_table_lookup(reader->sources, GSIZE_TO_POINTER(id));
}

static const char *text_at(Rows *rows, int column)
{
	return (const char *)sqlite3_column_text(rows, column) ?: "";
}

static void read_source(SqliteReader *reader, Rows *rows, Load *load)
{
	load_add_source(load, find_source(reader, rows_integer(rows, 0)));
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
	if (!sqlite_tile_facts(packed, reader->facts, &reader->link->failure))
		return false;
	for (unsigned i = 0; i < reader->facts->len; i++) {
		struct store_facts *row = &g_array_index(reader->facts, struct store_facts, i);
		size_t event = 0;

		while (span->events[event] && !g_str_equal(span->events[event], row->event))
			event++;
		if (!span->events[event])
			return v1_damaged(&reader->link->failure, "tile");
		row->measure = span->measures[event];
	}
	return true;
}

/* Here and below, a row whose source is gone had expired, and was about to be deleted. */
static void read_stub(SqliteReader *reader, Rows *rows, Load *load)
{
	const struct load_source *life = find_source(reader, rows_integer(rows, 0));

	if (life && read_facts(reader, rows_blob(rows, 3), &life->span))
		load_add_partial(load,
				 &(struct load_partial){ life->span.source, rows_integer(rows, 1),
							 rows_integer(rows, 2), 0, true,
							 (const void *)reader->facts->data,
							 reader->facts->len });
}

/* The run, as the table of stubs has it. */
static GBytes *run_of(const struct store_source *source)
{
	GString *run = g_string_new(NULL);

	for (const char *at = source->run; at[0] && at[1]; at += 2)
		g_string_append_c(run,
				  g_ascii_xdigit_value(at[0]) * 16 + g_ascii_xdigit_value(at[1]));
	return g_string_free_to_bytes(run);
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
	if (batch.packed.failed)
		v1_damaged(&reader->link->failure, "raw batch");
	batch.stub =
		link_integer(reader->link, "SELECT 1 FROM stubs WHERE run = ? AND sequence = ?",
			     VALUES(RUN(run), INTEGER(batch.sequence)), 0);
	if (!reader->link->failure)
		load_add_batch(load, &batch);
}

/* A stub's tile is named by its sequence number, so that its full batch can replace it. */
static uint64_t part_of(SqliteReader *reader, const struct load_block *block, Rows *tile)
{
	uint64_t part = LOAD_PART_SUM | rows_integer(tile, 2);
	struct cursor facts = rows_blob(tile, 3);
	g_autoptr(GBytes) run = NULL;

	if (!block->n_facts || block->facts[0].facts.sum[SUM_STUBS] != 1)
		return part;
	run = run_of(block->source);
	return link_integer(reader->link,
			    "SELECT min(sequence) FROM stubs WHERE run = ? AND source = ? AND"
			    " start = ? AND facts = ? HAVING count(*) = 1",
			    VALUES(RUN(run), INTEGER(rows_integer(tile, 0)),
				   INTEGER(block->start_ns), BLOB(facts.at, facts.left)),
			    part);
}

static bool read_samples(SqliteReader *reader, int64_t id)
{
	Link *link = reader->link;
	g_autoptr(Rows) rows = NULL;

	if (!reader->dictionary.owner) {
		g_autoptr(Rows) chunks = link_select(
			link,
			"SELECT body FROM chunks WHERE dictionary = ? ORDER BY sealed DESC, id",
			VALUES(INTEGER(reader->dictionary_id)));

		reader->dictionary = reader->format->read_dictionary(link, chunks);
	}
	rows = link_select(link, "SELECT runs, rows, cpus FROM cells WHERE id = ?",
			   VALUES(INTEGER(id)));
	if (!link_next(link, rows))
		return !link->failure && v1_damaged(&link->failure, "tile");
	g_array_set_size(reader->samples, 0);
	return sqlite_tile_samples(rows_blob(rows, 0), rows_blob(rows, 1), rows_blob(rows, 2),
				   &reader->dictionary, reader->samples, &link->failure);
}

static bool check_key(void *reader, const char *event, uint64_t key,
		      const struct tally_facts *facts, GError **error)
{
	return key < ((SqliteReader *)reader)->dictionary.n_series || v1_damaged(error, "tile");
}

static void read_tile(SqliteReader *reader, Rows *rows, Load *load)
{
	const struct load_source *life = find_source(reader, rows_integer(rows, 0));
	g_autoptr(SeriesFacts) series_facts = NULL;
	Link *link = reader->link;
	struct load_block block;

	if (!life || !read_facts(reader, rows_blob(rows, 3), &life->span) ||
	    !read_samples(reader, rows_integer(rows, 2)))
		return;
	if (reader->format->read_series_facts)
		series_facts = reader->format->read_series_facts(link, rows_integer(rows, 2));
	if (series_facts && !link->failure)
		series_facts_each(series_facts, check_key, reader, &link->failure);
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
	if (!link->failure)
		load_add_block(load, &block);
}

typedef void (*row_fn)(SqliteReader *reader, Rows *rows, Load *load);

static bool read_rows(SqliteReader *reader, const char *sql, const struct value *values,
		      row_fn read_row, Load *load, GError **error)
{
	g_autoptr(Rows) rows = link_select(reader->link, sql, values);

	while (link_next(reader->link, rows)) {
		if (!load_wants_piece(load))
			continue;
		read_row(reader, rows, load);
		if (!reader->link->failure && !load_end_piece(load, error))
			return false;
	}
	return link_check(reader->link, error);
}

/* The oldest first. `first_ns` and `last_ns` bound the starts of the dictionary's windows. */
static bool read_tiles(SqliteReader *reader, int64_t first_ns, int64_t last_ns, Load *load,
		       GError **error)
{
	const int64_t *since = reader->view.horizons.tier_ns;

	for (unsigned tier = TIERS; tier--;) {
		int64_t to_ns = MIN(tier ? since[tier - 1] : INT64_MAX, last_ns + 1);

		for (int folded = 1; folded >= 0; folded--) {
			int64_t from_ns = MAX(since[folded ? tier : TOP_TIER],
					      align_down(first_ns, tiers[tier].width_ns));

			if (!read_rows(
				    reader,
				    "SELECT source, start, id, facts FROM tiles WHERE folded = ?"
				    " AND tier = ? AND start >= ? AND start < ? AND dictionary = ?"
				    " ORDER BY start, source, id",
				    VALUES(INTEGER(folded), INTEGER(tier), INTEGER(from_ns),
					   INTEGER(to_ns), INTEGER(reader->dictionary_id)),
				    read_tile, load, error))
				return false;
		}
	}
	return true;
}

/* One at a time, which bounds memory by the largest. */
static bool read_dictionaries(SqliteReader *reader, Load *load, GError **error)
{
	g_autoptr(Rows) rows = link_select(
		reader->link, "SELECT id, first_start, last_start FROM dictionaries ORDER BY id",
		NULL);
	bool done = true;

	while (done && link_next(reader->link, rows)) {
		reader->dictionary_id = rows_integer(rows, 0);
		done = read_tiles(reader, rows_integer(rows, 1), rows_integer(rows, 2), load,
				  error);
		g_clear_pointer(&reader->dictionary.owner, reader->format->free_dictionary);
	}
	return done && link_check(reader->link, error);
}

static bool read_all(void *self, Load *load, GError **error)
{
	static const struct {
		const char *sql;
		row_fn read_row;
	} tables[] = {
		{ "SELECT id FROM sources ORDER BY id", read_source },
		{ "SELECT lower(hex(run)), first, last, last_start FROM receipts ORDER BY run, "
		  "first",
		  read_receipt },
		{ "SELECT source, start, sequence, facts FROM stubs ORDER BY run, sequence",
		  read_stub },
		{ "SELECT kind, key, expires, body FROM documents ORDER BY rowid", read_document },
		{ "SELECT source, start, sequence, body FROM raw ORDER BY id", read_batch },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		if (!read_rows(self, tables[i].sql, NULL, tables[i].read_row, load, error))
			return false;
	return read_dictionaries(self, load, error);
}

/* Storing, compacting or expiring anything changes what one of these gives. */
static uint64_t fingerprint(Link *link)
{
	static const char *const selects[] = {
		"SELECT position || ' ' || start FROM horizons",
		"SELECT span FROM sources",
		"SELECT first || ' ' || last FROM receipts",
		"SELECT count(*) || ' ' || total(sequence) FROM stubs",
		"SELECT count(*) || ' ' || total(id) FROM tiles",
		"SELECT count(*) FROM raw",
		"SELECT kind || key || expires || ' ' || length(body) FROM documents",
		"SELECT body FROM documents WHERE length(body) < 65536",
	};
	uint64_t hash = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(selects); i++) {
		g_autoptr(Rows) rows = link_select(link, selects[i], NULL);

		while (link_next(link, rows)) {
			struct cursor value = rows_blob(rows, 0);

			hash = XXH3_64bits_withSeed(value.at, value.left, hash);
		}
	}
	return hash | 1;
}

static void read_horizons(Link *link, struct horizons *horizons)
{
	static const char sql[] = "SELECT start FROM horizons WHERE position = ?";

	G_STATIC_ASSERT(TIERS == RAW_HORIZON);
	for (unsigned tier = 0; tier < TIERS; tier++)
		horizons->tier_ns[tier] = link_integer(link, sql, VALUES(INTEGER(tier)), 0);
	horizons->raw_ns = link_integer(link, sql, VALUES(INTEGER(RAW_HORIZON)), 0);
}

static void read_sources(SqliteReader *reader)
{
	g_autoptr(Rows) rows =
		link_select(reader->link, "SELECT id, identity, span FROM sources", NULL);

	while (link_next(reader->link, rows)) {
		int64_t id = rows_integer(rows, 0);
		struct load_source *source = reader->format->read_source(
			reader->link, id, rows_blob(rows, 1), rows_blob(rows, 2));

		if (source)
			g_hash_table_insert(reader->sources, GSIZE_TO_POINTER(id), source);
	}
}

static int version_of(Link *link)
{
	return link_integer(link, "PRAGMA application_id", NULL, 0) == APPLICATION_ID
		       ? link_integer(link, "PRAGMA user_version", NULL, 0)
		       : 0;
}

int sqlite_reader_version(const char *path)
{
	Link *link = link_open(path, NULL);
	int version = link ? version_of(link) : 0;

	g_clear_pointer(&link, link_close);
	return version;
}

SqliteReader *sqlite_reader_open(const char *path, GError **error)
{
	g_autoptr(SqliteReader) reader = g_new0(SqliteReader, 1);
	int version;

	reader->facts = g_array_new(false, false, sizeof(struct store_facts));
	reader->samples = g_array_new(false, false, sizeof(struct load_sample));
	reader->link = link_open(path, error);
	if (!reader->link)
		return NULL;
	link_script(reader->link, "BEGIN");
	version = version_of(reader->link);
	if (!link_check(reader->link, error))
		return NULL;
	if (version < 1 || version >= (int)G_N_ELEMENTS(formats)) {
		tally_error_set(error, version < 1 ? TALLY_ERROR_INVALID : TALLY_ERROR_NEWER_FORMAT,
				"%s is not a store that this collector can read\n"
				"  name the right --data, or run the newer collector that wrote it",
				path);
		return NULL;
	}
	reader->format = formats[version];
	reader->sources = g_hash_table_new_full(NULL, NULL, NULL, reader->format->free_source);
	reader->view = (struct load_reader){ reader, fingerprint(reader->link), .read = read_all };
	read_horizons(reader->link, &reader->view.horizons);
	read_sources(reader);
	return link_check(reader->link, error) ? g_steal_pointer(&reader) : NULL;
}

void sqlite_reader_close(SqliteReader *reader)
{
	g_clear_pointer(&reader->sources, g_hash_table_unref);
	g_clear_pointer(&reader->link, link_close);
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
	link_script(reader->link, "COMMIT; PRAGMA journal_mode = DELETE");
	if (sqlite3_errcode(reader->link->db) == SQLITE_BUSY)
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"another program has it open\n"
			"  let that end, such as a backup, and start the collector again");
	return link_check(reader->link, error);
}
