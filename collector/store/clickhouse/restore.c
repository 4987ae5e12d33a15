#include "collector/store/clickhouse/restore.h"

#include "collector/store/clickhouse/raw.h"
#include "collector/store/clickhouse/spans.h"
#include "collector/store/clickhouse/verified.h"

#define FETCH_NS HOUR_NS /* of one source's batches in one result */

struct restoration {
	ClickHouse *self;
	struct ch_place place;
	GHashTable *spans;
	ChContents *contents; /* NULL if only names are wanted */
	size_t n_batches;
};

static bool add_batch(struct restoration *work, const TallyBatch *batch, GError **error)
{
	const ChSpan *known = g_hash_table_lookup(work->spans, &work->place.source);
	/* A raw batch does not say when it came, so the source's latest skew stands for its own. */
	struct store_item item = { batch, batch->message->start_unix_ns,
				   known ? known->span->view.skew_ns : 0 };
	g_autoptr(GBytes) identity = source_identity_of_batch(batch);
	g_autoptr(Digest) digest = digest_new(batch);

	work->n_batches++;
	ch_dictionary_writer_add(work->self->restored_names, digest, batch->message->start_unix_ns);
	if (work->contents) {
		g_autoptr(ChContents) more = ch_contents_of(block_facts_of(&item), digest);

		if (!ch_contents_merge(work->contents, more, error))
			return false;
	}
	return ch_spans_merge(work->spans, identity, span_of(&item), error);
}

static bool add_range(struct restoration *work, int64_t from_ns, int64_t to_ns, GError **error)
{
	g_autoptr(ChSelect) select = ch_raw_select(from_ns, to_ns);
	bool added = true;
	struct cursor row;

	ch_select_add(select, "source = %" PRIu64, work->place.source);
	if (work->contents && work->place.part != CH_SUMMED_PART)
		ch_select_add(select, " AND sequence = %" PRIu64, work->place.part);
	ch_select_add(select, " WHERE " CH_READABLE);
	if (!ch_select_run(select, work->self->client, NULL, error))
		return false;
	while (added && ch_verified_next(select, &row)) {
		g_autoptr(TallyBatch) batch = NULL;

		ch_raw_read_place(&row);
		batch = ch_raw_read_batch(&row, NULL);
		added = !batch || add_batch(work, batch, error);
	}
	return ch_dictionary_writer_insert(work->self->restored_names, NULL,
					   added ? error : NULL) &&
	       added && ch_select_check(select, error);
}

static bool read_raw(struct restoration *work, GError **error)
{
	ClickHouse *self = work->self;
	g_autoptr(GHashTable) spans = work->spans = ch_spans_new();
	g_autoptr(GString) id = g_string_new(NULL), row = g_string_new(NULL);
	int64_t end_ns = ch_bucket_end(&work->place);
	const ChSpan *span;

	if (!self->restored_names)
		self->restored_names = ch_dictionary_writer_new(self->client);
	row_u64(id, work->place.source);
	if (!ch_spans_read(spans, self->client, id, NULL, error))
		return false;
	for (int64_t ns = work->place.ns; ns < end_ns; ns += FETCH_NS)
		if (!add_range(work, ns, MIN(ns + FETCH_NS, end_ns), error))
			return false;
	span = g_hash_table_lookup(spans, &work->place.source);
	if (span && work->n_batches && !work->contents)
		ch_span_write(span, row);
	return ch_insert(self->client, NULL, "spans_v2", row, error);
}

bool ch_restore_block(ClickHouse *self, const struct ch_block *block, bool *restored,
		      GError **error)
{
	g_autoptr(ChContents) contents = ch_contents_new();
	g_autoptr(ChRows) rows = ch_rows_new();

	if (!read_raw(&(struct restoration){ self, block->place, .contents = contents }, error))
		return false;
	*restored = contents->version == block->listed_version;
	if (!*restored)
		return true;
	contents->min_slices = block->listed_slices;
	ch_rows_add_block(rows, &block->place, contents);
	return ch_rows_insert(rows, self->client, NULL, error);
}

bool ch_restore_names(ClickHouse *self, const struct ch_place *place, bool *restored,
		      GError **error)
{
	struct restoration work = { self, *place };
	bool done = read_raw(&work, error);

	*restored = work.n_batches;
	return done;
}

bool ch_restore_span(ClickHouse *self, uint64_t source, bool *restored, GError **error)
{
	g_autoptr(ChSelect) ends = ch_select_new(
		"SELECT min(start), max(start) FROM batches_v2 WHERE source = %" PRIu64
		" AND " CH_READABLE " GROUP BY source",
		source);

	*restored = false;
	if (!ch_select_run(ends, self->client, NULL, error))
		return false;
	while (ends->rows.left) {
		struct restoration work = { self,
					    { CH_RAW_TIER, cursor_u64(&ends->rows), source } };

		if (!ch_select_check(ends, error) || !read_raw(&work, error))
			return false;
		*restored |= work.n_batches > 0;
	}
	return true;
}
