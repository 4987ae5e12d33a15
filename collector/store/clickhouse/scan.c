#include "collector/store/clickhouse/scan.h"

#include "collector/store/clickhouse/marks.h"

#define USUAL_WINDOW_NS (10 * NS_PER_S)
#define ROUND_BLOCKS 32768

struct bucket {
	int64_t tier, start_ns;
};

/* A mark outdates its own bucket, and each above it up to the one that the cover uses. */
static void add_mark(ChScan *scan, unsigned tier, int64_t ns)
{
	for (size_t i = 0; i < scan->cover.n_segments; i++) {
		const struct segment *segment = &scan->cover.segments[i];

		for (;
		     ns >= segment->from_ns && ns < segment->to_ns && tier && tier <= segment->tier;
		     tier++)
			tally_intern_add(
				&scan->stale,
				&(struct bucket){ tier, align_down(ns, tiers[tier].width_ns) });
	}
}

/* Those of unknown sources count too, since find_unknown_sources() must see their blocks. */
static bool read_marks(ChScan *scan, ClickHouse *self, const GPtrArray *others, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT DISTINCT tier, bucket FROM (SELECT tier, bucket FROM marks_v2 "
		"WHERE " CH_READABLE " AND bucket >= %" PRId64 " AND bucket < %" PRId64 " AND NOT ",
		scan->query->from_ns, scan->query->to_ns);

	ch_spans_restrict(others, select);
	ch_select_add(select, " GROUP BY tier, bucket, source, token HAVING sum(pending) > 0)");
	if (!ch_select_run(select, scan->client, scan->query, error))
		return false;
	while (select->rows.left) {
		unsigned tier = cursor_u8(&select->rows);

		add_mark(scan, tier, cursor_u64(&select->rows));
	}
	return ch_select_check(select, error) &&
	       (!select->skipped->len || ch_marks_are_complete(self) ||
		ch_skip_damage(scan->query, "table of marks", error));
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

static void restrict_to_cover(const ChScan *scan, ChSelect *select)
{
	ch_select_add(select, "(");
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

void ch_scan_restrict(const ChScan *scan, const GPtrArray *sources, ChSelect *select)
{
	ch_spans_restrict(sources, select);
	ch_select_add(select, " AND ");
	restrict_to_cover(scan, select);
}

struct restriction {
	const ChScan *scan;
	const GPtrArray *sources;
};

static void restrict_to_sources(const void *context, ChSelect *select)
{
	const struct restriction *restriction = context;

	ch_scan_restrict(restriction->scan, restriction->sources, select);
}

static void restrict_to_other_sources(const void *context, ChSelect *select)
{
	ch_select_add(select, "NOT ");
	restrict_to_sources(context, select);
}

/* A source whose span is lost would be left out of every answer, but the catalog still has it. */
static bool find_unknown_sources(ChScan *scan, GError **error)
{
	g_autoptr(ChInventory) unknown = ch_inventory_new(scan->client, scan->query);
	g_autoptr(GPtrArray) known = g_ptr_array_new();
	GHashTableIter next;
	bool any_lost = false;
	void *span;

	for (g_hash_table_iter_init(&next, scan->spans);
	     g_hash_table_iter_next(&next, NULL, &span);)
		g_ptr_array_add(known, span);
	/* Most are only newer than the spans that were read. */
	if (!ch_inventory_list(unknown, restrict_to_other_sources,
			       &(struct restriction){ scan, known }, error) ||
	    !ch_inventory_read_spans(unknown, scan->spans, error))
		return false;
	for (uint32_t i = 0; i < unknown->blocks.n_rows; i++) {
		const struct ch_place *place = &ch_inventory_at(unknown, i)->place;

		if (g_hash_table_contains(scan->spans, &place->source))
			continue;
		any_lost = true;
		ch_faults_add(ch_client_faults(scan->client),
			      (struct ch_fault){ CH_LOST_SPAN, *place });
	}
	return !any_lost || ch_skip_damage(scan->query, "span", error);
}

static bool find_sources(ChScan *scan, ClickHouse *self, GError **error)
{
	g_autoptr(GPtrArray) others = NULL;

	if (!ch_spans_read_range(scan->spans, scan->client, scan->query, error))
		return false;
	others = ch_spans_choose(scan->spans, scan->query, false);
	return read_marks(scan, self, others, error) && find_unknown_sources(scan, error);
}

ChScan *ch_scan_new(ClickHouse *self, const struct store_query *query, GError **error)
{
	g_autoptr(ChScan) scan = g_new0(ChScan, 1);
	struct ch_horizons horizons;

	scan->client = self->client;
	scan->query = query;
	scan->spans = ch_spans_new();
	tally_intern_init(&scan->stale, sizeof(struct bucket), sizeof(struct bucket));
	if (!ch_horizons_get(self->horizons, &horizons, error) ||
	    !tiers_cover(&horizons.current, query, &scan->cover, error))
		return NULL;
	scan->horizons = horizons.current;
	if (scan->cover.n_segments && !find_sources(scan, self, error))
		return NULL;
	scan->selected = ch_spans_choose(scan->spans, query, true);
	return g_steal_pointer(&scan);
}

void ch_scan_free(ChScan *scan)
{
	g_clear_pointer(&scan->selected, g_ptr_array_unref);
	g_hash_table_unref(scan->spans);
	tally_intern_clear(&scan->stale);
	g_free(scan);
}

static size_t count_buckets(unsigned tier, int64_t length_ns)
{
	return length_ns / (tier ? tiers[tier].width_ns : USUAL_WINDOW_NS);
}

/* About how many blocks one source has in the range. Never 0. */
static size_t blocks_of_a_source(const ChScan *scan)
{
	int64_t now_ns = tally_unix_ns();
	size_t n_blocks = 1;

	for (size_t i = 0; i < scan->cover.n_segments; i++) {
		const struct segment *segment = &scan->cover.segments[i];

		n_blocks += count_buckets(segment->tier,
					  MAX(MIN(segment->to_ns, now_ns) - segment->from_ns, 0));
	}
	for (uint32_t i = 0; i < scan->stale.n_rows; i++) {
		const struct bucket *bucket = tally_intern_row(&scan->stale, i);

		n_blocks += count_buckets(bucket->tier - 1, tiers[bucket->tier].width_ns);
	}
	return n_blocks;
}

/* Makes stale the buckets of damaged blocks that the tier below can stand in for. */
static bool turn_to_finer(ChScan *scan, const ChInventory *inventory)
{
	uint32_t n_stale = scan->stale.n_rows;

	for (uint32_t i = 0; i < inventory->blocks.n_rows; i++) {
		const struct ch_block *block = ch_inventory_at(inventory, i);

		if (block->listed_version && !ch_inventory_is_whole(inventory, block) &&
		    ch_has_finer(&block->place, &scan->horizons))
			tally_intern_add(&scan->stale,
					 &(struct bucket){ block->place.tier, block->place.ns });
	}
	return scan->stale.n_rows > n_stale;
}

static ChInventory *read_round(ChScan *scan, const GPtrArray *sources, enum ch_kind kind,
			       GError **error)
{
	for (;;) {
		g_autoptr(ChInventory) inventory = ch_inventory_new(scan->client, scan->query);

		if (!ch_inventory_read(
			    inventory, kind, kind == CH_SAMPLES ? CH_SAMPLES_HASH : CH_NO_SAMPLES,
			    restrict_to_sources, &(struct restriction){ scan, sources }, error))
			return NULL;
		/* Without its entry, a block in a part that was skipped would not be missed. */
		if (!ch_inventory_drop_damaged(inventory) &&
		    !(inventory->list_is_damaged && inventory->select->skipped->len))
			return g_steal_pointer(&inventory);
		if (!turn_to_finer(scan, inventory))
			return ch_skip_damage(scan->query, "block", error)
				       ? g_steal_pointer(&inventory)
				       : NULL;
	}
}

bool ch_scan_read(ChScan *scan, enum ch_kind kind, ch_round_fn each, void *context, GError **error)
{
	size_t n_sources = MAX(ROUND_BLOCKS / blocks_of_a_source(scan), 1);

	for (size_t first = 0; first < scan->selected->len; first += n_sources) {
		g_autoptr(GPtrArray) sources = g_ptr_array_new();
		g_autoptr(ChInventory) inventory = NULL;

		for (size_t i = first; i < MIN(first + n_sources, scan->selected->len); i++)
			g_ptr_array_add(sources, scan->selected->pdata[i]);
		inventory = read_round(scan, sources, kind, error);
		if (!inventory || !each(context, inventory, error))
			return false;
	}
	return true;
}
