#include "collector/store/clickhouse/receipts.h"

#include <xxhash.h>

#include "collector/store/clickhouse/verified.h"

uint64_t ch_run_id(const char *run)
{
	return XXH3_64bits(run, strlen(run));
}

void ch_receipt_write(const struct ch_receipt *receipt, GString *rows)
{
	size_t start = rows->len;

	row_number(rows, TOP_TIER, 1);
	row_u64(rows, align_down(receipt->start_ns, DAY_NS));
	row_u64(rows, receipt->run);
	row_u64(rows, receipt->sequence);
	row_number(rows, receipt->entry, 1);
	row_number(rows, receipt->state, 1);
	row_u64(rows, receipt->source);
	row_u64(rows, receipt->start_ns);
	ch_verified_end(rows, start);
}

void ch_receipt_write_range(const struct load_receipt *range, GString *rows)
{
	size_t start = rows->len;

	row_number(rows, TOP_TIER, 1);
	row_u64(rows, align_down(range->last_start_ns, DAY_NS));
	row_u64(rows, ch_run_id(range->run));
	row_u64(rows, range->first);
	row_u64(rows, range->last);
	ch_verified_end(rows, start);
}

void ch_receipts_init(struct tally_intern *receipts)
{
	tally_intern_init(receipts, offsetof(struct ch_receipt, state), sizeof(struct ch_receipt));
}

static ChSelect *select_receipts(const struct tally_intern *receipts)
{
	ChSelect *select = ch_verified_select("receipts_v2");
	GString *wanted = ch_select_list(select, "wanted", "a UInt64, b UInt64");
	g_autoptr(GHashTable) days = g_hash_table_new(NULL, NULL);

	ch_select_add(select, "PREWHERE (run, sequence) IN wanted AND period IN (");
	for (uint32_t i = 0; i < receipts->n_rows; i++) {
		const struct ch_receipt *receipt = tally_intern_row(receipts, i);

		row_u64(wanted, receipt->run);
		row_u64(wanted, receipt->sequence);
		if (g_hash_table_add(days, GSIZE_TO_POINTER(receipt->start_ns / DAY_NS)))
			ch_select_add(select, "%s%" PRId64, i ? ", " : "",
				      align_down(receipt->start_ns, DAY_NS));
	}
	ch_select_add(select, ") WHERE " CH_READABLE);
	return select;
}

bool ch_receipts_read(struct tally_intern *receipts, ChClient *client,
		      const struct store_query *limits, GError **error)
{
	g_autoptr(ChSelect) select = select_receipts(receipts);
	struct cursor row;

	if (!ch_select_run(select, client, limits, error))
		return false;
	while (ch_verified_next(select, &row)) {
		struct ch_receipt found = { 0 };

		cursor_take(&row, 1 + 8); /* the tier and the period */
		found.run = cursor_u64(&row);
		found.sequence = cursor_u64(&row);
		found.entry = cursor_u8(&row);
		found.state = cursor_u8(&row);
		found.source = cursor_u64(&row);
		found.start_ns = cursor_u64(&row);

		uint32_t index = tally_intern_find(receipts, &found);
		if (index == TALLY_ABSENT || found.entry >= TIERS)
			return unpack_fail(error, "receipt");

		struct ch_receipt *best = tally_intern_row(receipts, index);
		if (found.state > best->state ||
		    (found.state == best->state && found.entry < best->entry))
			*best = found;
	}
	return ch_select_check(select, error);
}

bool ch_receipts_read_ranges(struct tally_intern *receipts, ChClient *client,
			     const struct store_query *limits, GError **error)
{
	g_autoptr(ChSelect) select = ch_verified_select("receipt_ranges_v2");
	GString *wanted = ch_select_list(select, "wanted", "id UInt64");
	struct ch_receipt *all = (struct ch_receipt *)receipts->rows;
	struct cursor row;

	ch_select_add(select, "WHERE run IN wanted AND " CH_READABLE);
	for (uint32_t i = 0; i < receipts->n_rows; i++)
		row_u64(wanted, all[i].run);
	if (!ch_select_run(select, client, limits, error))
		return false;
	while (ch_verified_next(select, &row)) {
		cursor_take(&row, 1 + 8); /* the tier and the period */

		uint64_t run = cursor_u64(&row), first = cursor_u64(&row), last = cursor_u64(&row);
		for (uint32_t i = 0; i < receipts->n_rows; i++)
			all[i].in_range |= all[i].run == run && all[i].sequence >= first &&
					   all[i].sequence <= last;
	}
	return ch_select_check(select, error);
}

bool ch_receipts_have_ranges(ChClient *client, bool *have, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT run FROM receipt_ranges_v2 WHERE " CH_READABLE " LIMIT 1");

	if (!ch_select_run(select, client, NULL, error))
		return false;
	*have = select->rows.left;
	return true;
}
