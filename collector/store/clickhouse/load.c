#include "collector/store/clickhouse/load.h"

#include "collector/store/clickhouse/blocks.h"
#include "collector/store/clickhouse/documents.h"
#include "collector/store/clickhouse/raw.h"
#include "collector/store/clickhouse/receipts.h"
#include "collector/store/clickhouse/spans.h"

#define PROGRESS_KEY "progress"
/* Below that of any document that a running collector writes, so a slow load undoes none. */
#define DOCUMENT_VERSION 1

enum { SPANS, BATCHES, CATALOG, RECEIPTS, RECEIPT_RANGES, DOCUMENTS, PLAIN_TABLES };

static const char *const table_names[PLAIN_TABLES] = { "spans_v2",	    "batches_v2",
						       "catalog_v2",	    "receipts_v2",
						       "receipt_ranges_v2", "documents_v2" };

struct ChLoad {
	ClickHouse *target;
	GString *rows[PLAIN_TABLES];
	ChRows *blocks;
	struct horizons horizons;
	bool has_horizons;
};

ChLoad *ch_load_new(ClickHouse *target)
{
	ChLoad *load = g_new0(ChLoad, 1);

	load->target = target;
	load->blocks = ch_rows_new();
	for (unsigned i = 0; i < PLAIN_TABLES; i++)
		load->rows[i] = g_string_new(NULL);
	return load;
}

void ch_load_free(ChLoad *load)
{
	for (unsigned i = 0; i < PLAIN_TABLES; i++)
		g_string_free(load->rows[i], true);
	ch_rows_free(load->blocks);
	g_free(load);
}

static void add_source(void *self, const struct load_source *known)
{
	g_autoptr(GBytes) identity = source_identity_of(known->span.source);
	g_autoptr(Span) span = span_from(known);
	Source source = *known->span.source;

	source.id = source_id(identity);
	ch_span_write(&(ChSpan){ identity, &source, span }, ((ChLoad *)self)->rows[SPANS]);
}

static void add_block(void *self, const struct load_block *block, unsigned tier)
{
	ChLoad *load = self;
	g_autoptr(Digest) digest = digest_of_block(block);
	g_autoptr(ChContents) contents =
		ch_contents_of(block_facts_from(block->facts, block->n_facts), digest);
	struct ch_place place = { tier, block->start_ns, source_id_of(block->source), block->part };

	ch_dictionary_writer_add(load->target->names, digest, block->start_ns);
	ch_rows_add_block(load->blocks, &place, contents);
	ch_rows_mark(load->blocks, &place);
}

static void add_batch(void *self, const struct load_batch *batch)
{
	ChLoad *load = self;

	ch_raw_write(batch, source_id_of(batch->source), load->rows[BATCHES], load->rows[CATALOG]);
}

static void add_receipt(void *self, const struct load_receipt *receipt)
{
	ch_receipt_write_range(receipt, ((ChLoad *)self)->rows[RECEIPT_RANGES]);
}

static void add_partial(void *self, const struct load_partial *partial)
{
	struct ch_receipt receipt = { .run = ch_run_id(partial->source->run),
				      .sequence = partial->sequence,
				      .state = partial->stub ? CH_STUB_STORED : CH_ANNOUNCED,
				      .entry = partial->tier,
				      .source = source_id_of(partial->source),
				      .start_ns = partial->start_ns };

	ch_receipt_write(&receipt, ((ChLoad *)self)->rows[RECEIPTS]);
}

static void add_document(void *self, const struct store_document *document)
{
	ch_document_write(document, DOCUMENT_VERSION, ((ChLoad *)self)->rows[DOCUMENTS]);
}

static void set_horizons(void *self, const struct horizons *horizons)
{
	ChLoad *load = self;

	load->horizons = *horizons;
	load->has_horizons = true;
}

bool ch_load_progress(ClickHouse *target, struct load_progress *progress, GError **error)
{
	*progress = (struct load_progress){ 0 };
	return ch_documents(target, LOAD_DOCUMENT_KIND, PROGRESS_KEY, load_read_progress, progress,
			    error);
}

static bool get_progress(void *self, struct load_progress *progress, GError **error)
{
	return ch_load_progress(((ChLoad *)self)->target, progress, error);
}

/*
 * Nothing behind the horizons was copied, so no batch may enter there any more. Declaring them for
 * a stage ago too seals them at once.
 */
static bool declare_horizons(ChLoad *load, GError **error)
{
	ChHorizons *shared = load->target->horizons;
	int64_t now_ns;

	if (!ch_server_time(load->target->client, &now_ns, error))
		return false;
	now_ns = MIN(now_ns, tally_unix_ns());
	return ch_horizons_declare(shared, &load->horizons, now_ns - CH_STAGE_NS, error) &&
	       ch_horizons_declare(shared, &load->horizons, now_ns, error);
}

static bool insert_rows(ChLoad *load, GError **error)
{
	ChClient *client = load->target->client;

	if (!ch_dictionary_writer_insert(load->target->names, NULL, error) ||
	    !ch_rows_insert(load->blocks, client, NULL, error))
		return false;
	for (unsigned i = 0; i < PLAIN_TABLES; i++)
		if (!ch_insert(client, NULL, table_names[i], load->rows[i], error))
			return false;
	return !load->has_horizons || declare_horizons(load, error);
}

/* Its version is its number of pieces, so the furthest counts, whoever wrote last. */
static bool insert_progress(ChLoad *load, const struct load_progress *progress, GError **error)
{
	g_autoptr(GBytes) body = g_bytes_new(progress, sizeof(*progress));
	g_autoptr(GString) row = g_string_new(NULL);

	ch_document_write(&(struct store_document){ LOAD_DOCUMENT_KIND, PROGRESS_KEY, body },
			  progress->pieces, row);
	return ch_insert(load->target->client, NULL, table_names[DOCUMENTS], row, error);
}

static bool commit(void *self, struct load_progress *progress, GError **error)
{
	ChLoad *load = self;
	struct load_progress stored;

	/*
	 * Once any collector has completed the load, the old data is being deleted, and what this
	 * one read of it may be incomplete. So it looks after reading and before writing.
	 */
	if (!get_progress(load, &stored, error) ||
	    (stored.pieces < LOAD_COMPLETE &&
	     (!insert_rows(load, error) || !insert_progress(load, progress, error))))
		return ch_push_back(error);
	progress->pieces = MAX(progress->pieces, stored.pieces);
	for (unsigned i = 0; i < PLAIN_TABLES; i++)
		g_string_truncate(load->rows[i], 0);
	ch_rows_free(load->blocks);
	load->blocks = ch_rows_new();
	return true;
}

const struct loader ch_loader = { add_source,	add_block,    add_batch,
				  add_receipt,	add_partial,  add_document,
				  set_horizons, get_progress, commit };
