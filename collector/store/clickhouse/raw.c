#include "collector/store/clickhouse/raw.h"

#include "collector/store/backend.h"
#include "collector/store/clickhouse/blocks.h"
#include "collector/store/clickhouse/spans.h"

#define COMPRESSION_LEVEL 1
#define FETCH_BYTES (8 * MIB) /* of batches in one result, or just past it */

void ch_raw_write(const struct load_batch *batch, uint64_t source, GString *rows)
{
	g_autoptr(GString) body = g_string_new(NULL);

	pack_section(body, batch->packed.at, batch->packed.left, COMPRESSION_LEVEL);
	row_number(rows, 0, 1);
	row_u64(rows, ch_period(0, batch->start_ns));
	row_u64(rows, source);
	row_u64(rows, batch->start_ns);
	row_u64(rows, batch->sequence);
	row_number(rows, !batch->stub, 1);
	row_number(rows, body->len, 4);
	row_bytes(rows, body->str, body->len);
}

static ChSelect *select_range(const char *columns, const char *final,
			      const struct store_query *query)
{
	return ch_select_new("SELECT %s FROM batches_v2 %s PREWHERE period >= %" PRId64
			     " AND period < %" PRId64 " AND start >= %" PRId64
			     " AND start < %" PRId64 " AND ",
			     columns, final, ch_period(0, query->from_ns), query->to_ns,
			     query->from_ns, query->to_ns);
}

static bool deliver(ChSelect *select, GHashTable *sources, const struct store_query *query,
		    store_batch_fn each, void *context, GError **error)
{
	g_autoptr(GString) buffer = g_string_new(NULL);

	while (select->rows.left) {
		uint64_t id = cursor_u64(&select->rows);
		struct cursor body = row_read_bytes(&select->rows);
		struct cursor content = unpack_section(&body, buffer);
		const Source *source = g_hash_table_lookup(sources, &id);

		if (content.failed || !source)
			return unpack_fail(error, "batch");

		g_autoptr(GBytes) packed = g_bytes_new(content.at, content.left);
		g_autoptr(TallyBatch) batch = tally_batch_decode(packed, error);
		if (!batch || !store_query_check(query, 0, error) ||
		    !each(context, source, batch, error))
			return false;
	}
	return true;
}

bool ch_batches(void *backend, const struct store_query *asked, store_batch_fn each, void *context,
		GError **error)
{
	ClickHouse *self = backend;
	struct store_query query = *asked;
	struct ch_horizons horizons;

	if (!ch_horizons_get(self->horizons, &horizons, error))
		return false;
	query.from_ns = MAX(query.from_ns, horizons.current.raw_ns);

	g_autoptr(GHashTable) sources = ch_sources_select(self, &query, error);
	if (!sources || !g_hash_table_size(sources))
		return sources != NULL;

	g_autoptr(ChSelect) sizes = select_range("period, source, sum(size)", "", &query);
	ch_sources_restrict(sources, sizes);
	ch_select_add(sizes, " GROUP BY period, source ORDER BY period, source");
	if (!ch_select_run(sizes, self->client, &query, error))
		return false;

	size_t fetch_bytes = query.max_bytes ? MIN(FETCH_BYTES, query.max_bytes / 4) : FETCH_BYTES;
	while (sizes->rows.left) {
		g_autoptr(ChSelect) select = select_range("source, body", "FINAL", &query);
		GString *wanted = ch_select_list(select, "wanted", "a Int64, b UInt64");

		for (size_t bytes = 0; sizes->rows.left && bytes <= fetch_bytes;) {
			row_u64(wanted, cursor_u64(&sizes->rows));
			row_u64(wanted, cursor_u64(&sizes->rows));
			bytes += cursor_u64(&sizes->rows);
		}
		ch_select_add(select, "(period, source) IN wanted");
		if (!ch_select_run(select, self->client, &query, error) ||
		    !deliver(select, sources, &query, each, context, error))
			return false;
	}
	return ch_select_check(sizes, error);
}
