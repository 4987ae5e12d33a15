/* All of version 1 but its blocks. */
#include <xxhash.h>

#include "collector/store/migrate/clickhouse_v1_parts.h"

/*
 * A running collector keeps a document of the kind "compactors" that expires at least 30 s ahead.
 * It notices a newer schema within a second, and gives up on a write after 90 s.
 */
#define WRITES_PAST_EXPIRY_NS (65 * NS_PER_S)
#define LONGEST_WAIT_NS (120 * NS_PER_S)

#define RECEIPTS_AT_ONCE 1000000

enum receipt_state { ANNOUNCED = 1, STUB_STORED, FULL_STORED };

const char *const clickhouse_v1_tables[] = { "rollups",	  "marks",	"batches",
					     "receipts",  "dictionary", "spans",
					     "documents", "horizons",	NULL };

bool clickhouse_v1_check(ChClient *client, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT body FROM documents FINAL WHERE kind = 'migration' AND key = 'progress'");
	struct cursor body;
	uint64_t done;

	if (!v1_select(client, select, error))
		return false;
	body = row_read_bytes(&select->rows);
	cursor_u64(&body); /* a fingerprint */
	done = cursor_u64(&body);
	return done >= cursor_u64(&body) ||
	       tally_fail(error, TALLY_ERROR_CONFLICT,
			  "an older release's migration into the database %s is unfinished\n"
			  "  name a new database in the URL, and run --migrate again",
			  ch_client_database(client));
}

bool clickhouse_v1_writes_for(ChClient *client, int64_t *ns, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT max(expires) FROM documents FINAL WHERE kind = 'compactors'");
	int64_t now_ns, left_ns;

	if (!v1_select(client, select, error) || !ch_server_time(client, &now_ns, error))
		return false;
	left_ns = (int64_t)cursor_u64(&select->rows) + WRITES_PAST_EXPIRY_NS - now_ns;
	*ns = CLAMP(left_ns, 0, LONGEST_WAIT_NS);
	return true;
}

/* Merges change none of these, and every collector that runs or stores a batch changes one. */
static bool read_fingerprint(ChClient *client, uint64_t *fingerprint, GError **error)
{
	static const char *const selects[] = {
		"SELECT max(version) FROM documents",
		"SELECT count(), sum(sequence) FROM spans FINAL",
		"SELECT max(declared) FROM horizons",
	};

	*fingerprint = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(selects); i++) {
		g_autoptr(ChSelect) select = ch_select_new("%s", selects[i]);

		if (!v1_select(client, select, error))
			return false;
		*fingerprint = XXH3_64bits_withSeed(select->result->str, select->result->len,
						    *fingerprint) |
			       1;
	}
	return true;
}

/* Each row has the tiers' horizons and then the raw one. The latest of each holds. */
static bool read_horizons(ClickHouseV1 *reader, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new("SELECT maxForEach(since) FROM horizons");
	struct horizons *horizons = &reader->view.horizons;
	int64_t since[6] = { 0 };

	if (!v1_select(reader->client, select, error))
		return false;
	row_read_array(&select->rows, since, G_N_ELEMENTS(since), sizeof(*since));
	G_STATIC_ASSERT(TIERS == 5);
	memcpy(horizons->tier_ns, since, sizeof(horizons->tier_ns));
	horizons->raw_ns = since[TIERS];
	return true;
}

static bool read_sources(ClickHouseV1 *reader, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT source, any(identity), argMax(span, sequence) FROM spans "
			      "GROUP BY source, shape ORDER BY source, shape");

	if (!v1_select(reader->client, select, error))
		return false;
	while (select->rows.left) {
		void *id = GSIZE_TO_POINTER(cursor_u64(&select->rows));
		struct cursor identity = row_read_bytes(&select->rows);
		struct load_source *life =
			v1_source_new(identity, row_read_bytes(&select->rows),
				      g_hash_table_lookup(reader->imports, id), error);
		const char *run;

		if (!life)
			return false;
		run = life->span.source->run;
		g_ptr_array_add(reader->lives, life);
		g_hash_table_insert(reader->sources, id, (void *)life->span.source);
		g_hash_table_insert(reader->runs, GSIZE_TO_POINTER(XXH3_64bits(run, strlen(run))),
				    (char *)run);
	}
	return true;
}

static void add_receipt(ClickHouseV1 *reader, uint64_t run, struct load_receipt receipt, Load *load)
{
	receipt.run = g_hash_table_lookup(reader->runs, GSIZE_TO_POINTER(run));
	if (receipt.run)
		load_add_receipt(load, &receipt);
}

/* --migrate left the receipts of the SQLite store in documents, as a run, a first and a last. */
static void add_migrated_receipts(ClickHouseV1 *reader, struct cursor body, Load *load)
{
	int64_t last_start_ns = 0;

	for (unsigned i = 0; i < reader->lives->len; i++)
		last_start_ns = MAX(last_start_ns,
				    ((struct load_source *)reader->lives->pdata[i])->last_start_ns);
	while (body.left) {
		uint64_t run = cursor_u64(&body), first = cursor_u64(&body);

		add_receipt(reader, run,
			    (struct load_receipt){ NULL, first, cursor_u64(&body), last_start_ns },
			    load);
	}
}

static bool take_documents(void *reader, ChSelect *select, Load *load, GError **error)
{
	while (select->rows.left) {
		g_autofree char *kind = row_read_text(&select->rows);
		g_autofree char *key = row_read_text(&select->rows);
		int64_t expires_unix_ns = cursor_u64(&select->rows);
		struct cursor bytes = row_read_bytes(&select->rows);
		g_autoptr(GBytes) body = g_bytes_new(bytes.at, bytes.left);

		if (!g_str_equal(kind, "migration"))
			load_add_document(
				load, &(struct store_document){ kind, key, body, expires_unix_ns });
		else if (g_str_has_prefix(key, "receipts/"))
			add_migrated_receipts(reader, bytes, load);
	}
	return true;
}

static bool read_documents(ClickHouseV1 *reader, Load *load, GError **error)
{
	return v1_select_pieces(reader->client,
				"SELECT toInt64(0), cityHash64(kind, key) AS id, max(length(body)) "
				"FROM documents WHERE kind != 'compactors' GROUP BY id ORDER BY id",
				"SELECT kind, key, expires, body FROM documents FINAL "
				"PREWHERE (toInt64(0), cityHash64(kind, key)) IN wanted",
				take_documents, reader, load, error);
}

static bool take_batches(void *reader, ChSelect *select, Load *load, GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);

	while (select->rows.left) {
		struct load_batch batch = { v1_find_source(reader, cursor_u64(&select->rows)) };
		struct cursor body;

		batch.start_ns = cursor_u64(&select->rows);
		batch.sequence = cursor_u64(&select->rows);
		batch.stub = !cursor_u8(&select->rows);
		body = row_read_bytes(&select->rows);
		batch.packed = v1_section(&body, buffer);
		if (batch.source && batch.packed.failed)
			load_add_damage(load, batch.source, batch.start_ns, batch.start_ns + 1,
					true);
		else if (batch.source)
			load_add_batch(load, &batch);
	}
	return true;
}

static bool read_batches(ClickHouseV1 *reader, unsigned tier, int64_t from_ns, int64_t to_ns,
			 Load *load, GError **error)
{
	g_autofree char *rows = g_strdup_printf(
		"PREWHERE period >= %" PRId64 " AND period < %" PRId64, from_ns, to_ns);
	g_autofree char *listing =
		g_strdup_printf("SELECT period, source, sum(size) FROM batches %s "
				"GROUP BY period, source ORDER BY period, source",
				rows);
	g_autofree char *fetch =
		g_strdup_printf("SELECT source, start, sequence, version, body FROM "
				"batches FINAL %s AND (period, source) IN wanted",
				rows);

	return to_ns <= reader->view.horizons.raw_ns ||
	       v1_select_pieces(reader->client, listing, fetch, take_batches, reader, load, error);
}

/* The rows come in order, and the first of each batch is the one that got furthest. */
static void take_receipts(ClickHouseV1 *reader, struct cursor *rows, Load *load)
{
	struct load_receipt range = { 0 }; /* of `run`, if it has a `first` */
	uint64_t run = 0, sequence = 0;

	while (rows->left) {
		uint64_t next_run = cursor_u64(rows), next_sequence = cursor_u64(rows);
		enum receipt_state state = cursor_u8(rows);
		struct load_partial batch = { .sequence = next_sequence,
					      .stub = state == STUB_STORED,
					      .tier = cursor_u8(rows) };

		batch.source = v1_find_source(reader, cursor_u64(rows));
		batch.start_ns = cursor_u64(rows);
		if (next_run == run && next_sequence == sequence)
			continue;
		if (range.first && (next_run != run || next_sequence != range.last + 1)) {
			add_receipt(reader, run, range, load);
			range = (struct load_receipt){ 0 };
		}
		run = next_run;
		sequence = next_sequence;
		if (state != ANNOUNCED)
			range = (struct load_receipt){ NULL, range.first ?: sequence, sequence,
						       MAX(range.last_start_ns, batch.start_ns) };
		if (state != FULL_STORED && batch.source && batch.tier < TIERS)
			load_add_partial(load, &batch);
	}
	if (range.first)
		add_receipt(reader, run, range, load);
}

/* A day's receipts are one piece, which is read in slices by run. */
static bool read_receipts(ClickHouseV1 *reader, unsigned tier, int64_t day_ns, int64_t to_ns,
			  Load *load, GError **error)
{
	g_autoptr(ChSelect) count =
		ch_select_new("SELECT count() FROM receipts WHERE period = %" PRId64, day_ns);
	uint64_t n_slices;

	if (!load_wants_piece(load))
		return true;
	if (!v1_select(reader->client, count, error))
		return false;
	n_slices = cursor_u64(&count->rows) / RECEIPTS_AT_ONCE + 1;
	for (uint64_t slice = 0; slice < n_slices; slice++) {
		uint64_t width = UINT64_MAX / n_slices;
		g_autoptr(ChSelect) select = ch_select_new(
			"SELECT run, sequence, state, entry, source, start FROM receipts WHERE "
			"period = %" PRId64 " AND run >= %" PRIu64 " AND run <= %" PRIu64
			" ORDER BY run, sequence, state DESC, entry",
			day_ns, slice * width,
			slice + 1 < n_slices ? (slice + 1) * width - 1 : UINT64_MAX);

		if (!v1_select(reader->client, select, error))
			return false;
		take_receipts(reader, &select->rows, load);
		if (!ch_select_check(select, error))
			return false;
	}
	return load_end_piece(load, error);
}

static bool read_all(void *self, Load *load, GError **error)
{
	ClickHouseV1 *reader = self;
	uint64_t fingerprint;

	for (unsigned i = 0; i < reader->lives->len; i++) {
		if (!load_wants_piece(load))
			continue;
		load_add_source(load, reader->lives->pdata[i]);
		if (!load_end_piece(load, error))
			return false;
	}
	return read_documents(reader, load, error) &&
	       v1_select_partitions(reader, "receipts", read_receipts, load, error) &&
	       v1_select_partitions(reader, "batches", read_batches, load, error) &&
	       v1_select_partitions(reader, "rollups", v1_read_blocks, load, error) &&
	       read_fingerprint(reader->client, &fingerprint, error) &&
	       (fingerprint == reader->view.fingerprint ||
		tally_fail(error, TALLY_ERROR_CONFLICT, "its tables changed while they were read"));
}

ClickHouseV1 *clickhouse_v1_open(ChClient *client, GError **error)
{
	g_autoptr(ClickHouseV1) reader = g_new0(ClickHouseV1, 1);

	reader->view = (struct load_reader){ reader, .read = read_all };
	reader->client = client;
	reader->lives = g_ptr_array_new_with_free_func(v1_source_free);
	reader->sources = g_hash_table_new(NULL, NULL);
	reader->runs = g_hash_table_new(NULL, NULL);
	reader->imports = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)v1_import_free);
	if (!read_fingerprint(client, &reader->view.fingerprint, error) ||
	    !read_horizons(reader, error) || !v1_read_marks(reader, error) ||
	    !v1_read_imports(reader, error) || !read_sources(reader, error))
		return NULL;
	return g_steal_pointer(&reader);
}

void clickhouse_v1_close(ClickHouseV1 *reader)
{
	g_hash_table_unref(reader->sources);
	g_hash_table_unref(reader->runs);
	g_hash_table_unref(reader->imports);
	g_ptr_array_unref(reader->lives);
	tally_intern_clear(&reader->stale);
	g_free(reader);
}

const struct load_reader *clickhouse_v1_view(const ClickHouseV1 *reader)
{
	return &reader->view;
}
