/* The queries that sum no stacks: facts, raw batches and spans. */
#include "collector/store/block_facts.h"
#include "collector/store/span.h"
#include "collector/store/sqlite/records.h"
#include "collector/store/sqlite/scan.h"

/* `span` has the measures, and names the source. */
static bool give_block_facts(BlockFacts *block_facts, const Span *span, int64_t bucket_ns,
			     store_facts_fn each, void *context, GError **error)
{
	for (unsigned i = 0; i < block_facts->len; i++) {
		struct store_facts *row = &g_array_index(block_facts, struct store_facts, i);
		const struct store_measure *measure = span_measure(span, row->event);

		if (!measure)
			return unpack_fail(error, "span");
		row->source = span->view.source;
		row->measure = *measure;
		row->bucket_ns = bucket_ns;
		if (!each(context, row, error))
			return false;
	}
	g_array_set_size(block_facts, 0);
	return true;
}

struct listener {
	Scan *scan;
	store_facts_fn facts;
	store_batch_fn batch;
	store_span_fn span;
	void *context;
};

static bool give_facts(void *context, const Source *source, GError **error)
{
	const struct listener *listener = context;
	Scan *scan = listener->scan;
	const struct store_query *query = scan->query;
	const struct scanned_block *blocks;
	g_autoptr(BlockFacts) block_facts = block_facts_new();
	g_autoptr(Span) span = NULL;

	if (!scan_read_blocks(scan, source, true, error))
		return false;
	blocks = (const void *)scan->blocks->data;
	span = scan_find_span(scan->connection, source->id);
	if (!span)
		return connection_check(scan->connection, error);
	span->view.source = source;
	for (unsigned i = 0; i < scan->blocks->len; i++) {
		int64_t bucket_ns = tiers_bucket(query, blocks[i].start_ns);
		bool last = i + 1 == scan->blocks->len ||
			    tiers_bucket(query, blocks[i + 1].start_ns) != bucket_ns;

		if (!block_facts_add(block_facts,
				     cursor_over(scan->facts->str + blocks[i].facts_at,
						 blocks[i].facts_size),
				     query->event, error) ||
		    (last && !give_block_facts(block_facts, span, bucket_ns, listener->facts,
					       listener->context, error)))
			return false;
	}
	return true;
}

bool lookup_facts(void *store, const struct store_query *query, store_facts_fn each, void *context,
		  GError **error)
{
	g_autoptr(Scan) scan = scan_begin(store, query, error);

	return scan &&
	       scan_visit(scan, give_facts,
			  &(struct listener){ scan, .facts = each, .context = context }, error);
}

/* A place among one source's raw batches, which does not depend on a transaction. */
struct bookmark {
	int64_t start_ns, sequence;
};

/* NULL at the end, and with the connection's failure set if the batch is damaged. */
static TallyBatch *next_batch(Scan *scan, const Source *source, struct bookmark *after)
{
	g_autoptr(Rows) rows = connection_select(
		scan->connection,
		"SELECT start, sequence, body FROM raw WHERE source = ? AND"
		" (start, sequence) > (?, ?) AND start < ? ORDER BY start, sequence LIMIT 1",
		VALUES(INTEGER(source->id), INTEGER(after->start_ns), INTEGER(after->sequence),
		       INTEGER(scan->query->to_ns)));

	if (!connection_next(scan->connection, rows))
		return NULL;
	*after = (struct bookmark){ rows_integer(rows, 0), rows_integer(rows, 1) };
	return records_unpack_raw(rows_blob(rows, 2), &scan->connection->failure);
}

static bool give_batches(void *context, const Source *source, GError **error)
{
	const struct listener *listener = context;
	Scan *scan = listener->scan;
	struct bookmark after = { scan->cover.segments[0].from_ns, -1 };

	for (;;) {
		g_autoptr(TallyBatch) batch = next_batch(scan, source, &after);

		if (!batch)
			return connection_check(scan->connection, error);
		if (!store_query_check(scan->query, scan->bytes, error) ||
		    !listener->batch(listener->context, source, batch, error))
			return false;
		database_step_aside(scan->store->database, scan->connection);
	}
}

bool lookup_batches(void *store, const struct store_query *query, store_batch_fn each,
		    void *context, GError **error)
{
	g_autoptr(Scan) scan = scan_begin_raw(store, query, error);

	return scan &&
	       scan_visit(scan, give_batches,
			  &(struct listener){ scan, .batch = each, .context = context }, error);
}

static bool give_span(void *context, Source *taken, struct cursor packed, GError **error)
{
	const struct listener *listener = context;
	g_autoptr(Source) source = taken;
	g_autoptr(Span) span = span_unpack(packed.at, packed.left, error);

	if (!span)
		return false;
	span->view.source = source;
	return listener->span(listener->context, &span->view, error);
}

bool lookup_spans(void *self, const struct store_query *query, store_span_fn each, void *context,
		  GError **error)
{
	SqliteStore *store = self;
	struct horizons horizons = committed_horizons(store);
	Connection *connection = database_read(store->database, error);
	bool done;

	if (!connection)
		return false;
	done = scan_sources(connection, query, horizons_oldest(&horizons), INT64_MAX, give_span,
			    &(struct listener){ .span = each, .context = context }, error);
	database_end_read(store->database, connection);
	return done;
}
