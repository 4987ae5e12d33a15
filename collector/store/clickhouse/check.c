#include "collector/store/clickhouse/check.h"

#include "collector/store/clickhouse/backend.h"
#include "collector/store/clickhouse/documents.h"
#include "collector/store/clickhouse/raw.h"
#include "collector/store/clickhouse/spans.h"
#include "collector/store/clickhouse/tables.h"
#include "collector/store/clickhouse/verified.h"
#include "collector/store/damage.h"

/* A table is read in pages of about this many granules. Its keys are hashes, and spread evenly. */
#define PAGE_GRANULES 16

struct page {
	ClickHouse *self;
	Check *check;
	struct horizons horizons;
	const struct ch_table *table;
	bool by_time;
	unsigned tier; /* as the catalog has it */
	int64_t period_ns;
	uint64_t first_key, last_key;
};

static void restrict_to_keys(const struct page *page, ChSelect *select)
{
	if (page->by_time)
		ch_select_add(select, "period = %" PRId64 " AND ", page->period_ns);
	ch_select_add(select, "%s BETWEEN %" PRIu64 " AND %" PRIu64, page->table->shard_key,
		      page->first_key, page->last_key);
}

static void restrict_to_page(const void *context, ChSelect *select)
{
	const struct page *page = context;

	if (page->by_time)
		ch_select_add(select, "tier = %u AND ", page->tier);
	restrict_to_keys(page, select);
}

static void note(const struct page *page, enum ch_fault_kind kind, const struct ch_place *place)
{
	ch_faults_add(ch_client_faults(page->self->client), (struct ch_fault){ kind, *place });
}

static bool check_names(const struct page *page, const ChInventory *inventory, GError **error)
{
	struct store_query day = { page->period_ns, page->period_ns + 1 };
	g_autoptr(ChDictionaryReader) names = ch_dictionary_reader_new(page->self->client, &day);
	const struct ch_row *rows = (const struct ch_row *)inventory->rows->data;

	for (size_t i = 0; i < inventory->rows->len; i++)
		for (struct cursor series = rows[i].samples[CH_SERIES],
				   stacks = rows[i].samples[CH_STACKS];
		     series.left;) {
			ch_dictionary_reader_want_series(names, cursor_u64(&series));
			ch_dictionary_reader_want_stack(names, cursor_u64(&stacks));
		}
	if (!ch_dictionary_reader_fetch(names, 0, error))
		return false;
	for (size_t i = 0; i < inventory->rows->len; i++)
		for (struct cursor series = rows[i].samples[CH_SERIES],
				   stacks = rows[i].samples[CH_STACKS];
		     series.left;)
			if (ch_dictionary_reader_lacks_series(names, cursor_u64(&series)) ||
			    ch_dictionary_reader_lacks_stack(names, cursor_u64(&stacks))) {
				note(page, CH_LOST_NAMES, &rows[i].place);
				break;
			}
	return true;
}

static bool check_blocks(const struct page *page, GError **error)
{
	g_autoptr(ChInventory) inventory = ch_inventory_new(page->self->client, NULL);
	g_autoptr(GHashTable) spans = ch_spans_new();

	if (!ch_inventory_read(inventory, CH_KINDS, CH_SAMPLES_WHOLE, restrict_to_page, page,
			       error))
		return false;
	/* What has expired is dropped table by table, so only its rows can be judged. */
	if (page->tier >= TIERS || page->period_ns < page->horizons.tier_ns[page->tier])
		return true;
	ch_inventory_drop_damaged(inventory);
	if (!ch_inventory_read_spans(inventory, spans, error))
		return false;
	for (uint32_t i = 0; i < inventory->blocks.n_rows; i++) {
		const struct ch_block *block = ch_inventory_at(inventory, i);

		if (block->listed_version && !g_hash_table_contains(spans, &block->place.source))
			note(page, CH_LOST_SPAN, &block->place);
	}
	return check_names(page, inventory, error);
}

/* `listed` is NULL unless they are raw batches. */
static bool check_rows(const struct page *page, ChInventory *listed, GError **error)
{
	g_autoptr(ChSelect) select = ch_verified_select(page->table->name);
	struct cursor row;

	ch_select_add(select, "WHERE " CH_READABLE " AND ");
	(listed ? restrict_to_keys(page, select) : restrict_to_page(page, select));
	if (!ch_select_run(select, page->self->client, NULL, error))
		return false;
	while (ch_verified_next(select, &row)) {
		if (listed) {
			struct ch_place place = ch_raw_read_place(&row);

			ch_raw_tick(listed, &place);
		}
	}
	return ch_select_check(select, error);
}

static bool check_raw(struct page page, GError **error)
{
	g_autoptr(ChInventory) listed = ch_inventory_new(page.self->client, NULL);

	page.tier = CH_RAW_TIER;
	page.table = ch_table("batches_v2");
	if (!ch_inventory_list(listed, restrict_to_page, &page, error) ||
	    !check_rows(&page, listed, error))
		return false;
	if (page.period_ns >= page.horizons.raw_ns)
		ch_raw_note_missing(listed);
	return true;
}

static void report_faults(const struct page *page)
{
	for (unsigned kind = 0; kind < CH_FAULT_KINDS; kind++) {
		g_autoptr(GArray) faults =
			ch_faults_take(ch_client_faults(page->self->client), kind, SIZE_MAX);

		for (unsigned i = 0; i < faults->len; i++) {
			g_autofree char *what =
				ch_fault_describe(&g_array_index(faults, struct ch_fault, i));

			check_report(page->check, "%s", what);
		}
	}
}

static bool check_page(const struct page *page, GError **error)
{
	if (!g_str_equal(page->table->name, "blocks_v2"))
		return check_rows(page, NULL, error);
	return page->tier == CH_RAW_TIER ? check_raw(*page, error) : check_blocks(page, error);
}

/* Gives each tier and period with its number of granules. Blocks and raw batches go together. */
static ChSelect *select_periods(const struct page *page)
{
	const char *counted = "SELECT %s AS t, %s AS p, toUInt64(count() / %u) AS n FROM %s "
			      "WHERE " CH_READABLE " GROUP BY t, p";
	ChSelect *select = ch_select_new("SELECT t, p, sum(n) FROM (");

	ch_select_add(select, counted, page->by_time ? "tier" : "materialize(toUInt8(0))",
		      page->by_time ? "period" : "materialize(toInt64(0))",
		      page->table->granularity, page->table->name);
	if (g_str_equal(page->table->name, "blocks_v2")) {
		ch_select_add(select, " UNION ALL ");
		ch_select_add(select, counted, "tier", "period",
			      ch_table("catalog_v2")->granularity, "catalog_v2");
		ch_select_add(select, " UNION ALL ");
		ch_select_add(select, counted, "toUInt8(tier + " G_STRINGIFY(CH_RAW_TIER) ")",
			      "period", ch_table("batches_v2")->granularity, "batches_v2");
	}
	ch_select_add(select, ") GROUP BY t, p");
	return select;
}

static bool check_table(struct page *page, GError **error)
{
	g_autoptr(ChSelect) periods = select_periods(page);

	if (!ch_select_run(periods, page->self->client, NULL, error))
		return false;
	while (periods->rows.left) {
		page->tier = cursor_u8(&periods->rows);
		page->period_ns = cursor_u64(&periods->rows);

		uint64_t n_pages = cursor_u64(&periods->rows) / PAGE_GRANULES + 1;
		for (uint64_t i = 0; i < n_pages; i++) {
			page->first_key = ((u128)i << 64) / n_pages;
			page->last_key = ((u128)(i + 1) << 64) / n_pages - 1;
			if (!ch_select_check(periods, error) || !check_page(page, error))
				return false;
		}
	}
	return ch_select_check(periods, error);
}

/* ClickHouse verifies the files of the columns that it reads. */
static bool check_marks(ClickHouse *self, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT sum(cityHash64(tier, bucket, source, token, pending)) FROM marks_v2 "
		"WHERE " CH_READABLE);

	return ch_select_run(select, self->client, NULL, error);
}

bool ch_check(const struct store_options *options, Check *check, GError **error)
{
	g_autoptr(ClickHouse) self = ch_connect_existing(options, error);
	g_autoptr(GError) failure = NULL;
	g_auto(GStrv) parts = NULL;
	struct ch_horizons horizons;

	if (!self || !ch_horizons_get(self->horizons, &horizons, error))
		return false;

	struct page page = { self, check, horizons.current };
	for (page.table = ch_tables; page.table->name; page.table++) {
		const char *name = page.table->name;

		if (!strstr(page.table->columns, "checksum") || g_str_equal(name, "catalog_v2") ||
		    g_str_equal(name, "batches_v2"))
			continue;
		page.by_time = strstr(page.table->columns, "period");
		if (!check_table(&page, error))
			return ch_push_back(error);
	}
	if (!check_marks(self, error))
		return ch_push_back(error);
	if (!ch_documents(self, DAMAGE_KIND, "", check_report_hole, check, &failure) &&
	    tally_error_cause(failure) != TALLY_ERROR_DAMAGED) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	report_faults(&page);
	parts = ch_faults_parts(ch_client_faults(self->client));
	for (char **part = parts; *part; part++)
		check_report(check, "%s", *part);
	return true;
}
