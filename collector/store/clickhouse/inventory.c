#include "collector/store/clickhouse/inventory.h"

#include "collector/store/clickhouse/spans.h"
#include "collector/store/clickhouse/verified.h"

ChInventory *ch_inventory_new(ChClient *client, const struct store_query *limits)
{
	ChInventory *inventory = g_new0(ChInventory, 1);

	inventory->client = client;
	inventory->limits = limits;
	inventory->rows = g_array_new(false, false, sizeof(struct ch_row));
	tally_intern_init(&inventory->blocks, sizeof(struct ch_place), sizeof(struct ch_block));
	return inventory;
}

void ch_inventory_free(ChInventory *inventory)
{
	tally_intern_clear(&inventory->blocks);
	g_array_unref(inventory->rows);
	g_clear_pointer(&inventory->select, ch_select_free);
	g_free(inventory);
}

static struct ch_block *block_at(ChInventory *inventory, const struct ch_place *place)
{
	uint32_t index = tally_intern_add(&inventory->blocks, place);

	return tally_intern_row(&inventory->blocks, index);
}

bool ch_inventory_list(ChInventory *inventory, ch_restrict_fn restrict_to, const void *context,
		       GError **error)
{
	g_autoptr(ChSelect) select = ch_verified_select("catalog_v2");
	struct cursor row;

	ch_select_add(select, "PREWHERE ");
	restrict_to(context, select);
	ch_select_add(select, " WHERE " CH_READABLE);
	if (!ch_select_run(select, inventory->client, inventory->limits, error))
		return false;
	while (ch_verified_next(select, &row)) {
		struct ch_entry entry = ch_catalog_read(row);
		struct ch_block *block = block_at(inventory, &entry.place);

		if (entry.version > block->listed_version)
			block->is_lost = false;
		if (entry.version >= block->listed_version)
			block->is_lost |= entry.is_lost;
		block->listed_version = MAX(block->listed_version, entry.version);
		block->listed_slices = MAX(block->listed_slices, entry.n_slices);
	}
	inventory->list_is_damaged = select->n_bad_rows || select->skipped->len;
	return ch_select_check(select, error);
}

bool ch_inventory_read_spans(const ChInventory *inventory, GHashTable *spans, GError **error)
{
	g_autoptr(GString) ids = g_string_new(NULL);

	for (uint32_t i = 0; i < inventory->blocks.n_rows; i++)
		if (!g_hash_table_contains(spans, &ch_inventory_at(inventory, i)->place.source))
			row_u64(ids, ch_inventory_at(inventory, i)->place.source);
	return !ids->len || ch_spans_read(spans, inventory->client, ids, inventory->limits, error);
}

static int compare_rows(const void *left, const void *right)
{
	const struct ch_place *a = &((const struct ch_row *)left)->place;
	const struct ch_place *b = &((const struct ch_row *)right)->place;

	if (a->source != b->source)
		return a->source < b->source ? -1 : 1;
	return (a->ns > b->ns) - (a->ns < b->ns);
}

static void add_row(ChInventory *inventory, enum ch_detail detail)
{
	struct ch_row row;
	bool intact = ch_row_read(&inventory->select->rows, detail, &row);
	struct ch_block *block = block_at(inventory, &row.place);

	if (intact && row.version >= block->listed_version) {
		block->n_rows[row.kind]++;
		g_array_append_val(inventory->rows, row);
		return;
	}
	block->has_bad_row = true;
	/* Repair deletes a bad row, so the server's word is not enough to call it one. */
	if (!intact && !inventory->select->rows.failed && detail == CH_SAMPLES_WHOLE)
		ch_faults_add(ch_client_faults(inventory->client),
			      (struct ch_fault){ CH_BAD_ROW, .table = "blocks_v2",
						 .checksum = row.checksum });
}

bool ch_inventory_read(ChInventory *inventory, enum ch_kind kind, enum ch_detail detail,
		       ch_restrict_fn restrict_to, const void *context, GError **error)
{
	ChSelect *select = inventory->select = ch_row_select(detail);

	inventory->kinds = kind == CH_KINDS ? CH_ALL_KINDS : 1U << kind;
	ch_select_add(select, "FINAL PREWHERE ");
	/* The kind comes before the source in the table's key, which helps only if it is named. */
	if (kind == CH_KINDS)
		ch_select_add(select, "kind IN (%d, %d, %d) AND ", CH_FACTS, CH_SAMPLES,
			      CH_SERIES_FACTS);
	else
		ch_select_add(select, "kind = %d AND ", kind);
	restrict_to(context, select);
	ch_select_add(select, " WHERE " CH_READABLE);
	if (!ch_inventory_list(inventory, restrict_to, context, error) ||
	    !ch_select_run(select, inventory->client, inventory->limits, error))
		return false;
	while (select->rows.left)
		add_row(inventory, detail);
	g_array_sort(inventory->rows, compare_rows);
	return ch_select_check(select, error);
}

struct ch_block *ch_inventory_find(const ChInventory *inventory, const struct ch_place *place)
{
	uint32_t index = tally_intern_find(&inventory->blocks, place);

	return index == TALLY_ABSENT ? NULL : tally_intern_row(&inventory->blocks, index);
}

bool ch_inventory_is_whole(const ChInventory *inventory, const struct ch_block *block)
{
	for (unsigned kind = 0; block->listed_version && kind < CH_KINDS; kind++)
		if (inventory->kinds & 1U << kind &&
		    block->n_rows[kind] < (kind == CH_SAMPLES ? block->listed_slices : 1))
			return false;
	return !block->has_bad_row;
}

size_t ch_inventory_drop_damaged(ChInventory *inventory)
{
	struct ch_row *rows = (struct ch_row *)inventory->rows->data;
	size_t n_damaged = 0, n_kept = 0;
	bool all_whole = true;

	for (uint32_t i = 0; i < inventory->blocks.n_rows; i++) {
		const struct ch_block *block = ch_inventory_at(inventory, i);

		if (ch_inventory_is_whole(inventory, block))
			continue;
		all_whole = false;
		if (block->is_lost)
			continue;
		n_damaged++;
		/* A bad row's key may be of no block. If it was read whole, it is noted already. */
		if (block->place.tier < TIERS &&
		    (block->listed_version || inventory->kinds != CH_ALL_KINDS))
			ch_faults_add(ch_client_faults(inventory->client),
				      (struct ch_fault){ CH_LOST_BLOCK, block->place });
	}
	if (all_whole)
		return 0;
	for (size_t i = 0; i < inventory->rows->len; i++)
		if (ch_inventory_is_whole(inventory, ch_inventory_find(inventory, &rows[i].place)))
			rows[n_kept++] = rows[i];
	g_array_set_size(inventory->rows, n_kept);
	return n_damaged;
}
