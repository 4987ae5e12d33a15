/*
 * Stores batches. Each caller's thread hashes and compresses its own, and one of them then writes
 * for all in a single transaction: the receipt, the block and the raw batch of each are durable
 * together or not at all. A batch reaches the dictionary only there, once it is accepted.
 */
#include "collector/store/admission.h"
#include "collector/store/block_facts.h"
#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/records.h"
#include "collector/store/sqlite/scan.h"
#include "collector/store/sqlite/schema.h"
#include "collector/store/sqlite/state.h"

#define ZSTD_LEVEL 1
/* Room is checked between commits, so one ends at this part of --max-size. The rest go next. */
#define COMMIT_SHARE 128

/* One batch, ready to be written. */
struct arrival {
	struct store_item *item;
	const Tally__Batch *message;
	struct value run;
	GBytes *identity;
	struct block_key key;
	Span *span;
	BlockFacts *block_facts;
	Digest *digest;
	GString *raw; /* NULL for one from before the raw horizon */
};

static void arrival_free(void *data)
{
	struct arrival *arrival = data;

	g_bytes_unref(arrival->identity);
	span_free(arrival->span);
	g_array_unref(arrival->block_facts);
	digest_free(arrival->digest);
	if (arrival->raw)
		g_string_free(arrival->raw, true);
	g_free(arrival);
}

static bool is_of_flood(SqliteStore *store, const struct arrival *arrival)
{
	const struct store_item *item = arrival->item;

	/* An identity starts with its agent's ID. */
	return shares_count_batch(store->shares, g_bytes_get_data(arrival->identity, NULL),
				  g_bytes_get_size(item->batch->packed),
				  item->batch->message->start_unix_ns, item->received_unix_ns);
}

static struct arrival *arrival_new(struct store_item *item, int64_t raw_horizon_ns)
{
	const Tally__Batch *message = item->batch->message;
	struct arrival *arrival = g_new0(struct arrival, 1);

	arrival->item = item;
	arrival->message = message;
	arrival->run = BLOB(message->run_id.data, message->run_id.len);
	arrival->identity = source_identity_of_batch(item->batch);
	arrival->key =
		(struct block_key){ source_id(arrival->identity), 0, message->start_unix_ns };
	arrival->span = span_of(item);
	arrival->block_facts = block_facts_of(item);
	arrival->digest = digest_new(item->batch);
	if (message->start_unix_ns >= raw_horizon_ns) {
		arrival->raw = g_string_new(NULL);
		pack_section(arrival->raw, g_bytes_get_data(item->batch->packed, NULL),
			     g_bytes_get_size(item->batch->packed), ZSTD_LEVEL);
	}
	return arrival;
}

/* The run of stored sequence numbers that starts at or before a batch's; empty if there is none. */
struct receipt {
	int64_t first, last;
};

static struct receipt find_receipt(Connection *connection, const struct arrival *arrival)
{
	g_autoptr(Rows) rows =
		connection_select(connection,
				  "SELECT first, last FROM receipts WHERE run = ? AND"
				  " first <= ? ORDER BY first DESC LIMIT 1",
				  VALUES(arrival->run, INTEGER(arrival->message->sequence)));

	if (!connection_next(connection, rows))
		return (struct receipt){ 0, INT64_MIN };
	return (struct receipt){ rows_integer(rows, 0), rows_integer(rows, 1) };
}

static void add_receipt(Connection *connection, const struct arrival *arrival,
			struct receipt before)
{
	int64_t sequence = arrival->message->sequence, kept_from_ns = arrival->key.start_ns;

	if (sequence >= ADMISSION_FIRST_PUSHED_SEQUENCE)
		kept_from_ns = MAX(kept_from_ns, arrival->item->received_unix_ns);
	connection_run(connection,
		       "INSERT INTO receipts VALUES (?1, ?2, ?3, ?4)"
		       " ON CONFLICT DO UPDATE SET last = ?3, last_start = max(last_start, ?4)",
		       VALUES(arrival->run,
			      INTEGER(before.last == sequence - 1 ? before.first : sequence),
			      INTEGER(sequence), INTEGER(kept_from_ns)));
}

static bool subtract_series_facts(struct arrival *arrival, struct cursor of_stub, GError **error)
{
	g_autoptr(SeriesFacts) table = series_facts_new();

	if (!of_stub.left)
		return true;
	if (!series_facts_add_packed(table, of_stub, NULL, error))
		return false;
	digest_subtract_stub(arrival->digest, table);
	return true;
}

/*
 * If the batch was stored as a stub, turns its facts into the difference that it makes to those
 * of the stub, which may have been compacted into every tier by now. False if there is no stub.
 */
static bool replace_stub(Connection *connection, struct arrival *arrival)
{
	const struct value *batch =
		VALUES(INTEGER(arrival->key.source), INTEGER(arrival->key.start_ns),
		       INTEGER(arrival->message->sequence));
	g_autoptr(Rows) rows =
		connection_select(connection,
				  "DELETE FROM stubs WHERE source = ? AND start = ? AND"
				  " sequence = ? AND run = ? RETURNING facts, series_facts",
				  VALUES(batch[0], batch[1], batch[2], arrival->run));

	if (!connection_next(connection, rows) ||
	    !block_facts_subtract(arrival->block_facts, rows_blob(rows, 0), &connection->failure) ||
	    !subtract_series_facts(arrival, rows_blob(rows, 1), &connection->failure))
		return false;
	connection_next(connection, rows);
	connection_run(connection,
		       "DELETE FROM raw WHERE source = ? AND start = ? AND sequence = ?", batch);
	return true;
}

static bool add_source(SqliteStore *store, Connection *connection, const struct arrival *arrival)
{
	size_t size;
	const void *identity = g_bytes_get_data(arrival->identity, &size);
	g_autoptr(Source) source = source_new(identity, size, NULL);
	int64_t of_agent =
		connection_integer(connection, "SELECT count(*) FROM sources WHERE agent = ?",
				   VALUES(TEXT(source->agent)), 0);

	if (!admission_check_source(arrival->item, of_agent, schema_total(connection, "sources"),
				    store->options->max_sources))
		return false;
	records_insert_source(connection, source, arrival->identity);
	return true;
}

/* False if the batch is refused, with nothing written. */
static bool extend_source(SqliteStore *store, Connection *connection, struct arrival *arrival)
{
	g_autoptr(Span) known = scan_find_span(connection, arrival->key.source);
	const Span *span = known ? known : arrival->span;

	if (known && !span_check_measures(known, arrival->item))
		return false;
	if (known)
		span_merge(known, arrival->span);
	else if (!add_source(store, connection, arrival))
		return false;
	if (span->events->len > ADMISSION_MAX_SOURCE_EVENTS)
		return admission_refuse(arrival->item,
					"its capture has had more than %d events in this run",
					ADMISSION_MAX_SOURCE_EVENTS);
	records_update_span(connection, arrival->key.source, span);
	return true;
}

/* Its label sets are keyed by hash, since its full batch may come to another dictionary. */
static void write_stub(Connection *connection, const struct arrival *arrival)
{
	g_autoptr(GString) facts = g_string_new(NULL);
	g_autoptr(SeriesFacts) table = digest_series_facts_by_hash(arrival->digest);
	g_autoptr(GString) series_facts = g_string_new(NULL);

	block_facts_pack(arrival->block_facts, facts);
	series_facts_pack(table, NULL, ZSTD_LEVEL, series_facts);
	connection_run(connection, "INSERT OR REPLACE INTO stubs VALUES (?, ?, ?, ?, ?, ?)",
		       VALUES(arrival->run, INTEGER(arrival->message->sequence),
			      INTEGER(arrival->key.source), INTEGER(arrival->key.start_ns),
			      PACKED(facts), PACKED(series_facts)));
}

/* Returns about how many bytes that takes. */
static size_t write_block(SqliteStore *store, Connection *connection, const struct arrival *arrival,
			  bool apart)
{
	const Digest *digest = arrival->digest;
	int64_t received_ns = arrival->item->received_unix_ns;
	g_autofree struct cell *rows = g_new(struct cell, digest->n_rows);
	g_autofree uint64_t *series = g_new(uint64_t, digest->n_series);
	g_autoptr(Dictionary) dictionary =
		dictionaries_add(store->dictionaries, digest, apart, received_ns,
				 &(struct numbered){ rows, series });
	g_autoptr(Cells) cells = cells_pack(rows, digest->n_rows);
	g_autoptr(SeriesFacts) table = series_facts_rekeyed(digest->series_facts, series);
	g_autoptr(GString) facts = g_string_new(NULL), series_facts = g_string_new(NULL);
	size_t bytes;

	block_facts_pack(arrival->block_facts, facts);
	series_facts_pack(table, NULL, ZSTD_LEVEL, series_facts);
	dictionaries_save(store->dictionaries, connection, dictionary, arrival->key.start_ns);
	blocks_insert(connection, arrival->key, dictionary->id, facts, series_facts, cells,
		      received_ns);
	bytes = series_facts->len;
	for (unsigned i = 0; i < CELLS_BLOBS; i++)
		bytes += cells->blobs[i]->len;
	return bytes;
}

void put_block_again(SqliteStore *store, Connection *connection, struct store_item *item)
{
	struct arrival *arrival = arrival_new(item, INT64_MAX);

	write_block(store, connection, arrival, false);
	arrival_free(arrival);
}

static size_t write_data(SqliteStore *store, Connection *connection, const struct arrival *arrival)
{
	size_t bytes = write_block(store, connection, arrival, is_of_flood(store, arrival));

	if (arrival->message->stub)
		write_stub(connection, arrival);
	if (!arrival->raw)
		return bytes;
	records_insert_raw(connection, arrival->key.source, arrival->key.start_ns,
			   arrival->message->sequence, arrival->raw);
	return bytes + arrival->raw->len;
}

/* Writes its receipt and its source if it is to be stored. */
static Tally__Outcome accept_arrival(SqliteStore *store, Connection *connection,
				     struct arrival *arrival)
{
	struct receipt receipt = find_receipt(connection, arrival);
	struct horizons horizons = committed_horizons(store);

	/* Again: its receipt may have expired while it waited. */
	if (!admission_check(arrival->item, &horizons))
		return TALLY_OUTCOME(REJECTED);
	if (receipt.last < (int64_t)arrival->message->sequence) {
		if (!extend_source(store, connection, arrival))
			return arrival->item->outcome;
		add_receipt(connection, arrival, receipt);
	} else if (arrival->message->stub || !replace_stub(connection, arrival)) {
		return TALLY_OUTCOME(DUPLICATE);
	}
	return TALLY_OUTCOME(STORED);
}

/* One caller's arrivals. */
struct request {
	GPtrArray *arrivals;
	unsigned n_written;
};

bool put_commit(void *self, void *const *requests, size_t n_requests, GError **error)
{
	SqliteStore *store = self;
	Connection *connection = database_write(store->database);
	uint64_t bytes = 0, max_bytes = store->options->max_bytes / COMMIT_SHARE ?: UINT64_MAX;

	if (!expiry_check_room(store, connection, error)) {
		database_roll_back(store->database);
		return false;
	}
	for (size_t i = 0; i < n_requests; i++) {
		struct request *request = requests[i];

		while (request->n_written < request->arrivals->len && bytes < max_bytes) {
			struct arrival *arrival = request->arrivals->pdata[request->n_written++];

			arrival->item->outcome = accept_arrival(store, connection, arrival);
			if (arrival->item->outcome == TALLY_OUTCOME(STORED) && !connection->failure)
				bytes += write_data(store, connection, arrival);
		}
	}
	/* Agents are to send it again. */
	if (connection_forget_damage(connection))
		tally_error_set(&connection->failure, TALLY_ERROR_UNAVAILABLE,
				"the store is damaged, and is about to be repaired");
	return database_commit(store->database, error);
}

bool put_items(void *self, struct store_item *const *items, size_t n_items, GError **error)
{
	SqliteStore *store = self;
	g_autoptr(GPtrArray) arrivals = g_ptr_array_new_with_free_func(arrival_free);
	int64_t raw_horizon_ns = committed_horizons(store).raw_ns;
	struct request request = { arrivals };
	size_t n_committed = 0;

	for (size_t i = 0; i < n_items; i++)
		g_ptr_array_add(arrivals, arrival_new(items[i], raw_horizon_ns));
	while (n_committed < n_items && group_commit_join(store->group_commit, &request, error))
		n_committed = request.n_written;
	for (size_t i = n_committed; i < n_items; i++) {
		items[i]->outcome = TALLY_OUTCOME(RETRY);
		g_clear_pointer(&items[i]->reason, g_free);
	}
	return n_committed == n_items;
}
