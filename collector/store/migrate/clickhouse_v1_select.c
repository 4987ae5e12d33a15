#include "collector/store/migrate/clickhouse_v1_parts.h"

#define SELECT_TIMEOUT_NS (900 * NS_PER_S)
#define FETCH_BYTES (32 * MIB)

bool v1_select(ChClient *client, ChSelect *select, GError **error)
{
	struct store_query limits = { .deadline_ns = tally_monotonic_ns() + SELECT_TIMEOUT_NS };

	return ch_select_run(select, client, &limits, error);
}

bool v1_select_pieces(ChClient *client, const char *listing, const char *fetch, v1_rows_fn take,
		      void *context, Load *load, GError **error)
{
	g_autoptr(ChSelect) pieces = ch_select_new("%s", listing);

	if (!v1_select(client, pieces, error))
		return false;
	while (pieces->rows.left) {
		g_autoptr(ChSelect) select = ch_select_new("%s", fetch);
		GString *wanted = ch_select_list(select, "wanted", "a Int64, b UInt64");

		for (uint64_t bytes = 0; pieces->rows.left && bytes < FETCH_BYTES;) {
			const char *keys = cursor_take(&pieces->rows, 2 * sizeof(uint64_t));
			uint64_t size = cursor_u64(&pieces->rows);

			if (keys && load_wants_piece(load)) {
				g_string_append_len(wanted, keys, 2 * sizeof(uint64_t));
				bytes += size;
			}
		}
		if (!ch_select_check(pieces, error))
			return false;
		if (wanted->len &&
		    (!v1_select(client, select, error) || !take(context, select, load, error) ||
		     !ch_select_check(select, error) || !load_end_piece(load, error)))
			return false;
	}
	return true;
}

bool v1_select_partitions(ClickHouseV1 *reader, const char *table, v1_partition_fn each, Load *load,
			  GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT tier, intDiv(period, if(tier = 0, %" PRId64 ", %" PRId64
			      ")) AS n FROM %s GROUP BY tier, n ORDER BY tier DESC, n",
			      HOUR_NS, DAY_NS, table);

	if (!v1_select(reader->client, select, error))
		return false;
	while (select->rows.left) {
		unsigned tier = cursor_u8(&select->rows);
		int64_t width_ns = tier ? DAY_NS : HOUR_NS;
		int64_t from_ns = cursor_u64(&select->rows) * width_ns;

		select->rows.failed |= tier >= TIERS;
		if (!ch_select_check(select, error) ||
		    !each(reader, tier, from_ns, from_ns + width_ns, load, error))
			return false;
	}
	return true;
}
