#include "collector/store/clickhouse/reach.h"

#include "collector/store/clickhouse/rollups.h"
#include "collector/store/clickhouse/spans.h"

struct bucket {
	int64_t tier, start_ns;
};

/* A mark outdates its own bucket, and each above it up to the one that the tiling uses. */
static void add_mark(ChReach *reach, unsigned tier, int64_t ns)
{
	for (size_t i = 0; i < reach->tiling.n_segments; i++) {
		const struct segment *segment = &reach->tiling.segments[i];

		for (; ns >= segment->from_ns && ns < segment->to_ns && tier <= segment->tier;
		     tier++)
			tally_intern_add(
				&reach->stale,
				&(struct bucket){ tier, align_down(ns, tiers[tier].width_ns) });
	}
}

static bool read_marks(ChReach *reach, ChClient *client, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT DISTINCT tier, bucket FROM (SELECT tier, bucket FROM marks_v2 "
		"WHERE bucket >= %" PRId64 " AND bucket < %" PRId64 " AND ",
		reach->query->from_ns, reach->query->to_ns);

	ch_sources_restrict(reach->sources, select);
	ch_select_add(select, " GROUP BY tier, bucket, source, token HAVING sum(pending) > 0)");
	if (!ch_select_run(select, client, reach->query, error))
		return false;
	while (select->rows.left) {
		unsigned tier = cursor_u8(&select->rows);

		add_mark(reach, tier, cursor_u64(&select->rows));
	}
	return ch_select_check(select, error);
}

ChReach *ch_reach_new(ClickHouse *self, const struct store_query *query, GError **error)
{
	g_autoptr(ChReach) reach = g_new0(ChReach, 1);
	struct ch_horizons horizons;

	reach->query = query;
	tally_intern_init(&reach->stale, sizeof(struct bucket), sizeof(struct bucket));
	if (!ch_horizons_get(self->horizons, &horizons, error) ||
	    !tiers_tile(&horizons.current, query, &reach->tiling, error))
		return NULL;
	reach->sources = ch_sources_select(self, query, error);
	if (!reach->sources ||
	    (!ch_reach_is_empty(reach) && !read_marks(reach, self->client, error)))
		return NULL;
	return g_steal_pointer(&reach);
}

void ch_reach_free(ChReach *reach)
{
	g_clear_pointer(&reach->sources, g_hash_table_unref);
	tally_intern_clear(&reach->stale);
	g_free(reach);
}

bool ch_reach_is_empty(const ChReach *reach)
{
	return !reach->tiling.n_segments || !g_hash_table_size(reach->sources);
}

/* Lists the stale buckets by their own tier less `down`. */
static void list_stale(const ChReach *reach, ChSelect *select, const char *name, unsigned down)
{
	GString *list = ch_select_list(select, name, "a UInt8, b Int64");

	for (uint32_t i = 0; i < reach->stale.n_rows; i++) {
		const struct bucket *bucket = tally_intern_row(&reach->stale, i);

		row_number(list, bucket->tier - down, 1);
		row_u64(list, bucket->start_ns);
	}
}

void ch_reach_restrict(const ChReach *reach, unsigned kind, ChSelect *select)
{
	ch_select_add(select, " PREWHERE kind = %u AND ", kind);
	ch_sources_restrict(reach->sources, select);
	if (reach->query->event)
		ch_select_add(select, " AND event = %" PRIu64, ch_event_id(reach->query->event));
	ch_select_add(select, " AND (");
	for (size_t i = 0; i < reach->tiling.n_segments; i++) {
		const struct segment *segment = &reach->tiling.segments[i];

		ch_select_add(select,
			      "%s(tier = %u AND period >= %" PRId64 " AND period < %" PRId64
			      " AND bucket >= %" PRId64 " AND bucket < %" PRId64 ")",
			      i ? " OR " : "", segment->tier,
			      ch_period(segment->tier, segment->from_ns), segment->to_ns,
			      segment->from_ns, segment->to_ns);
	}
	if (!reach->stale.n_rows) {
		ch_select_add(select, ")");
		return;
	}
	ch_select_add(
		select,
		" OR (tier, period) IN below) AND (part != %d OR (tier, bucket) NOT IN stale)",
		CH_SUMMED_PART);
	list_stale(reach, select, "below", 1);
	list_stale(reach, select, "stale", 0);
}
