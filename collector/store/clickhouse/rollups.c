#include "collector/store/clickhouse/rollups.h"

#include "collector/store/clickhouse/verified.h"

/* ClickHouse merges thousands of rows at once, so a slot is cut into pieces. */
#define PIECE_BYTES (32 * KIB)

struct piece {
	struct store_rollup rollup; /* with the size of all its pieces */
	uint32_t number;
	uint64_t version;
	struct cursor body;
};

static void write_piece(GString *rows, const struct piece *piece)
{
	size_t start = rows->len;

	row_number(rows, piece->rollup.tier, 1);
	row_u64(rows, align_down(piece->rollup.start_ns, DAY_NS));
	row_number(rows, piece->rollup.slot, 4);
	row_u64(rows, piece->rollup.start_ns);
	row_number(rows, piece->number, 4);
	row_u64(rows, piece->version);
	row_number(rows, piece->rollup.size, 4);
	row_bytes(rows, piece->body.at, piece->body.left);
	ch_verified_end(rows, start);
}

static struct piece read_piece(struct cursor row)
{
	struct piece piece = { .rollup.tier = cursor_u8(&row) };

	cursor_u64(&row); /* the period */
	piece.rollup.slot = cursor_u32(&row);
	piece.rollup.start_ns = cursor_u64(&row);
	piece.number = cursor_u32(&row);
	piece.version = cursor_u64(&row);
	piece.rollup.size = cursor_u32(&row);
	piece.body = row_read_bytes(&row);
	return piece;
}

/* Sets the version above all that the bucket has, and empties the pieces that no slot replaces. */
static bool outdate(ClickHouse *self, struct piece *piece, GBytes *const *slots, size_t n_slots,
		    GString *rows, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new(
		"SELECT slot, piece, max(version) AS latest FROM rollups_v2 WHERE tier = %u AND "
		"period = %" PRId64 " AND bucket = %" PRId64 " AND " CH_READABLE
		" GROUP BY slot, piece ORDER BY latest DESC",
		piece->rollup.tier, align_down(piece->rollup.start_ns, DAY_NS),
		piece->rollup.start_ns);

	if (!ch_select_run(select, self->client, NULL, error))
		return false;
	while (select->rows.left) {
		piece->rollup.slot = cursor_u32(&select->rows);
		piece->number = cursor_u32(&select->rows);

		uint64_t above = cursor_u64(&select->rows) + 1;
		piece->version = MAX(piece->version, above);
		if (piece->rollup.slot >= n_slots ||
		    piece->number * PIECE_BYTES >= g_bytes_get_size(slots[piece->rollup.slot]))
			write_piece(rows, piece);
	}
	return ch_select_check(select, error);
}

bool ch_put_rollups(void *backend, unsigned tier, int64_t start_ns, GBytes *const *slots,
		    size_t n_slots, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(GString) rows = g_string_new(NULL);
	struct piece piece = { { tier, start_ns },
			       .version = tally_unix_ns(),
			       .body = cursor_over("", 0) };

	if (!outdate(self, &piece, slots, n_slots, rows, error))
		return ch_push_back(error);
	for (piece.rollup.slot = 0; piece.rollup.slot < n_slots; piece.rollup.slot++) {
		const char *body = g_bytes_get_data(slots[piece.rollup.slot], &piece.rollup.size);

		for (size_t at = 0; at < piece.rollup.size; at += PIECE_BYTES) {
			piece.number = at / PIECE_BYTES;
			piece.body =
				cursor_over(body + at, MIN(PIECE_BYTES, piece.rollup.size - at));
			write_piece(rows, &piece);
		}
	}
	return ch_insert(self->client, NULL, "rollups_v2", rows, error) || ch_push_back(error);
}

/* Most ranges are of one bucket, and there can be thousands, so those go in a list. */
static void restrict_to_ranges(ChSelect *select, const struct store_rollup_range *ranges,
			       size_t n_ranges)
{
	GString *single = NULL;

	ch_select_add(select, "tier = 0"); /* which has none */
	for (const struct store_rollup_range *range = ranges; range < ranges + n_ranges; range++) {
		if (range->to_ns != range->from_ns + 1) {
			ch_select_add(select,
				      " OR (tier = %u AND slot = %u AND bucket >= %" PRId64
				      " AND bucket < %" PRId64 ")",
				      range->tier, range->slot, range->from_ns, range->to_ns);
			continue;
		}
		if (!single) {
			single = ch_select_list(select, "wanted", "a UInt8, b UInt32, c Int64");
			ch_select_add(select, " OR (tier, slot, bucket) IN wanted");
		}
		row_number(single, range->tier, 1);
		row_number(single, range->slot, 4);
		row_u64(single, range->from_ns);
	}
}

static bool follows(const struct piece *piece, const struct piece *first, size_t n_bytes)
{
	return piece->rollup.tier == first->rollup.tier &&
	       piece->rollup.slot == first->rollup.slot &&
	       piece->rollup.start_ns == first->rollup.start_ns &&
	       piece->version == first->version && piece->number * PIECE_BYTES == n_bytes;
}

/* A slot that lacks a piece is not given, and is then built again like any that is missing. */
static bool give_slots(ChSelect *select, store_rollup_fn each, void *context, GError **error)
{
	g_autoptr(GString) body = g_string_new(NULL);
	struct piece first = { 0 };
	struct cursor row;

	while (ch_verified_next(select, &row)) {
		struct piece piece = read_piece(row);

		if (!piece.number) {
			first = piece;
			g_string_truncate(body, 0);
		}
		if (!piece.body.left || !follows(&piece, &first, body->len))
			continue;
		g_string_append_len(body, (const char *)piece.body.at, piece.body.left);
		first.rollup.body = body->str;
		if (body->len == first.rollup.size && !each(context, &first.rollup, error))
			return false;
	}
	return ch_select_check(select, error);
}

bool ch_rollups(void *backend, const struct store_query *query,
		const struct store_rollup_range *ranges, size_t n_ranges, store_rollup_fn each,
		void *context, GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChSelect) select = ch_verified_select("rollups_v2");

	ch_select_add(select, "FINAL PREWHERE ");
	restrict_to_ranges(select, ranges, n_ranges);
	ch_select_add(select, " WHERE " CH_READABLE " ORDER BY tier, slot, bucket, piece");
	return ch_select_run(select, self->client,
			     &(struct store_query){ .deadline_ns = query->deadline_ns }, error) &&
	       give_slots(select, each, context, error);
}
