#include "collector/store/clickhouse/scan.h"

#include "collector/store/clickhouse/blocks.h"
#include "collector/store/clickhouse/spans.h"

struct bucket {
	int64_t tier, start_ns;
};

/* A mark outdates its own bucket, and each above it up to the one that the cover uses. */
static void add_mark(ChScan *scan, unsigned tier, int64_t ns)
{
	for (size_t i = 0; i < scan->cover.n_segments; i++) {
		const struct segment *segment = &scan->cover.segments[i];

		for (; ns >= segment->from_ns && ns < segment->to_ns && tier <= segment->tier;
		     tier++)
			tally_intern_add(
				&scan->stale,
				&(struct bucket){ tier, align_down(ns, tiers[tier].width_ns) });
	}
}

static bool read_marks(ChScan *scan, ChClient *client, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT DISTINCT tier, bucket FROM (SELECT tier, bucket FROM marks_v2 "
		"WHERE bucket >= %" PRId64 " AND bucket < %" PRId64 " AND ",
		scan->query->from_ns, scan->query->to_ns);

	ch_sources_restrict(scan->sources, select);
	ch_select_add(select, " GROUP BY tier, bucket, source, token HAVING sum(pending) > 0)");
	if (!ch_select_run(select, client, scan->query, error))
		return false;
	while (select->rows.left) {
		unsigned tier = cursor_u8(&select->rows);

		add_mark(scan, tier, cursor_u64(&select->rows));
	}
	return ch_select_check(select, error);
}

ChScan *ch_scan_new(ClickHouse *self, const struct store_query *query, GError **error)
{
	g_autoptr(ChScan) scan = g_new0(ChScan, 1);
	struct ch_horizons horizons;

	scan->query = query;
	tally_intern_init(&scan->stale, sizeof(struct bucket), sizeof(struct bucket));
	if (!ch_horizons_get(self->horizons, &horizons, error) ||
	    !tiers_cover(&horizons.current, query, &scan->cover, error))
		return NULL;
	scan->sources = ch_sources_select(self, query, error);
	if (!scan->sources || (!ch_scan_is_empty(scan) && !read_marks(scan, self->client, error)))
		return NULL;
	return g_steal_pointer(&scan);
}

void ch_scan_free(ChScan *scan)
{
	g_clear_pointer(&scan->sources, g_hash_table_unref);
	tally_intern_clear(&scan->stale);
	g_free(scan);
}

bool ch_scan_is_empty(const ChScan *scan)
{
	return !scan->cover.n_segments || !g_hash_table_size(scan->sources);
}

/* Lists the stale buckets by their own tier less `down`. */
static void list_stale(const ChScan *scan, ChSelect *select, const char *name, unsigned down)
{
	GString *list = ch_select_list(select, name, "a UInt8, b Int64");

	for (uint32_t i = 0; i < scan->stale.n_rows; i++) {
		const struct bucket *bucket = tally_intern_row(&scan->stale, i);

		row_number(list, bucket->tier - down, 1);
		row_u64(list, bucket->start_ns);
	}
}

void ch_scan_restrict(const ChScan *scan, unsigned kind, ChSelect *select)
{
	ch_select_add(select, " PREWHERE kind = %u AND ", kind);
	ch_sources_restrict(scan->sources, select);
	if (scan->query->event)
		ch_select_add(select, " AND event = %" PRIu64, ch_event_id(scan->query->event));
	ch_select_add(select, " AND (");
	for (size_t i = 0; i < scan->cover.n_segments; i++) {
		const struct segment *segment = &scan->cover.segments[i];

		ch_select_add(select,
			      "%s(tier = %u AND period >= %" PRId64 " AND period < %" PRId64
			      " AND bucket >= %" PRId64 " AND bucket < %" PRId64 ")",
			      i ? " OR " : "", segment->tier,
			      ch_period(segment->tier, segment->from_ns), segment->to_ns,
			      segment->from_ns, segment->to_ns);
	}
	if (!scan->stale.n_rows) {
		ch_select_add(select, ")");
		return;
	}
	ch_select_add(
		select,
		" OR (tier, period) IN below) AND (part != %d OR (tier, bucket) NOT IN stale)",
		CH_SUMMED_PART);
	list_stale(scan, select, "below", 1);
	list_stale(scan, select, "stale", 0);
}
