#include "collector/store/clickhouse/raw.h"

#include "collector/store/backend.h"
#include "collector/store/clickhouse/spans.h"
#include "collector/store/clickhouse/verified.h"

#define COMPRESSION_LEVEL 1
#define FETCH_BYTES (8 * MIB) /* of batches in one result, or just past it */

void ch_raw_write(const struct load_batch *batch, uint64_t source, GString *rows, GString *catalog)
{
	g_autoptr(GString) body = g_string_new(NULL);
	size_t start = rows->len;

	pack_section(body, batch->packed.at, batch->packed.left, COMPRESSION_LEVEL);
	row_number(rows, 0, 1);
	row_u64(rows, ch_period(0, batch->start_ns));
	row_u64(rows, source);
	row_u64(rows, batch->start_ns);
	row_u64(rows, batch->sequence);
	row_number(rows, !batch->stub, 1);
	row_number(rows, body->len, 4);
	row_bytes(rows, body->str, body->len);
	ch_verified_end(rows, start);
	ch_catalog_write(catalog, &(struct ch_entry){
					  { CH_RAW_TIER, batch->start_ns, source, batch->sequence },
					  .version = 1 });
}

struct ch_place ch_raw_read_place(struct cursor *row)
{
	struct ch_place place = { CH_RAW_TIER };

	cursor_take(row, 1 + 8); /* the tier and the period */
	place.source = cursor_u64(row);
	place.ns = cursor_u64(row);
	place.part = cursor_u64(row);
	cursor_take(row, 1 + 4); /* the version and the size */
	return place;
}

TallyBatch *ch_raw_read_batch(struct cursor *row, GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);
	struct cursor body = row_read_bytes(row), content = unpack_section(&body, buffer);
	g_autoptr(GBytes) packed = NULL;

	if (content.failed) {
		unpack_fail(error, "batch");
		return NULL;
	}
	packed = g_bytes_new(content.at, content.left);
	return tally_batch_decode(packed, error);
}

static void restrict_to_range(ChSelect *select, const char *start, int64_t from_ns, int64_t to_ns)
{
	ch_select_add(select,
		      "period >= %" PRId64 " AND period < %" PRId64 " AND %s >= %" PRId64
		      " AND %s < %" PRId64 " AND ",
		      ch_period(0, from_ns), to_ns, start, from_ns, start, to_ns);
}

ChSelect *ch_raw_select(int64_t from_ns, int64_t to_ns)
{
	ChSelect *select = ch_verified_select("batches_v2");

	ch_select_add(select, "FINAL PREWHERE ");
	restrict_to_range(select, "start", from_ns, to_ns);
	return select;
}

void ch_raw_tick(ChInventory *inventory, const struct ch_place *place)
{
	struct ch_block *listed = ch_inventory_find(inventory, place);

	if (listed)
		listed->n_rows[0]++;
}

size_t ch_raw_note_missing(const ChInventory *inventory)
{
	size_t n_missing = 0;

	for (uint32_t i = 0; i < inventory->blocks.n_rows; i++) {
		const struct ch_block *listed = ch_inventory_at(inventory, i);

		if (listed->n_rows[0] || listed->is_lost)
			continue;
		n_missing++;
		ch_faults_add(ch_client_faults(inventory->client),
			      (struct ch_fault){ CH_LOST_BATCH, listed->place });
	}
	return n_missing;
}

struct reading {
	ChClient *client;
	struct store_query query;
	GHashTable *spans;
	GPtrArray *others; /* the ChSpans that the query does not select */
	ChInventory *listed;
	store_batch_fn each;
	void *context;
};

/* Sources without a span are listed too, so that they show as missing. */
static void restrict_catalog(const void *context, ChSelect *select)
{
	const struct reading *reading = context;

	restrict_to_range(select, "bucket", reading->query.from_ns, reading->query.to_ns);
	ch_select_add(select, "tier = %d AND NOT ", CH_RAW_TIER);
	ch_spans_restrict(reading->others, select);
}

static bool deliver(const struct reading *reading, ChSelect *select, GError **error)
{
	struct cursor row;

	while (ch_verified_next(select, &row)) {
		struct ch_place place = ch_raw_read_place(&row);
		const ChSpan *span = g_hash_table_lookup(reading->spans, &place.source);
		g_autoptr(TallyBatch) batch = NULL;

		if (!span) {
			ch_faults_add(select->faults, (struct ch_fault){ CH_LOST_SPAN, place });
			continue;
		}
		ch_raw_tick(reading->listed, &place);
		if (!source_is_selected(span->source, &reading->query))
			continue;
		batch = ch_raw_read_batch(&row, error);
		if (!batch || !store_query_check(&reading->query, 0, error) ||
		    !reading->each(reading->context, span->source, batch, error))
			return false;
	}
	return ch_select_check(select, error);
}

static bool fetch_all(const struct reading *reading, GError **error)
{
	const struct store_query *query = &reading->query;
	size_t fetch_bytes =
		query->max_bytes ? MIN(FETCH_BYTES, query->max_bytes / 4) : FETCH_BYTES;
	g_autoptr(ChSelect) sizes =
		ch_select_new("SELECT period, source, sum(size) FROM batches_v2 WHERE ");

	restrict_to_range(sizes, "start", query->from_ns, query->to_ns);
	ch_select_add(sizes, CH_READABLE " AND NOT ");
	ch_spans_restrict(reading->others, sizes);
	ch_select_add(sizes, " GROUP BY period, source ORDER BY period, source");
	if (!ch_select_run(sizes, reading->client, query, error))
		return false;
	while (sizes->rows.left) {
		g_autoptr(ChSelect) select = ch_raw_select(query->from_ns, query->to_ns);
		GString *wanted = ch_select_list(select, "wanted", "a Int64, b UInt64");

		for (size_t bytes = 0; sizes->rows.left && bytes <= fetch_bytes;) {
			row_u64(wanted, cursor_u64(&sizes->rows));
			row_u64(wanted, cursor_u64(&sizes->rows));
			bytes += cursor_u64(&sizes->rows);
		}
		ch_select_add(select, "(period, source) IN wanted WHERE " CH_READABLE);
		if (!ch_select_run(select, reading->client, query, error) ||
		    !deliver(reading, select, error))
			return false;
	}
	return ch_select_check(sizes, error);
}

bool ch_batches(void *backend, const struct store_query *query, store_batch_fn each, void *context,
		GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(GHashTable) spans = ch_spans_new();
	g_autoptr(GPtrArray) others = NULL;
	g_autoptr(ChInventory) listed = ch_inventory_new(self->client, query);
	struct reading reading = { self->client, *query, spans, NULL, listed, each, context };
	struct ch_horizons horizons;

	if (!ch_horizons_get(self->horizons, &horizons, error))
		return false;
	reading.query.from_ns = MAX(query->from_ns, horizons.current.raw_ns);
	if (!ch_spans_read_range(spans, self->client, &reading.query, error))
		return false;
	reading.others = others = ch_spans_choose(spans, query, false);
	return ch_inventory_list(listed, restrict_catalog, &reading, error) &&
	       ch_inventory_read_spans(listed, spans, error) && fetch_all(&reading, error) &&
	       (!ch_raw_note_missing(listed) || ch_skip_damage(query, "raw batch", error));
}
