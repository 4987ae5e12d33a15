/* ClickHouse's RowBinary: little-endian numbers, and strings and arrays after a varint length. */
#pragma once

#include "collector/store/pack.h"

/* A number that takes `size` bytes. */
static inline void row_number(GString *out, u128 value, size_t size)
{
	g_string_append_len(out, (const char *)&value, size);
}

static inline void row_u64(GString *out, uint64_t value)
{
	row_number(out, value, sizeof(value));
}

static inline void row_bytes(GString *out, const void *data, size_t size)
{
	tally_varint_append(out, size);
	g_string_append_len(out, data, size);
}

static inline void row_array(GString *out, const void *items, size_t n_items, size_t item_bytes)
{
	tally_varint_append(out, n_items);
	g_string_append_len(out, items, n_items * item_bytes);
}

/* A Decimal(38, 0). */
static inline u128 row_read_decimal(struct cursor *rows)
{
	uint64_t low = cursor_u64(rows);

	return (u128)cursor_u64(rows) << 64 | low;
}

/* The items of an array, after its length. */
static inline struct cursor row_read_items(struct cursor *rows, size_t item_bytes)
{
	uint64_t length = cursor_varint(rows), size = MIN(length, UINT32_MAX) * item_bytes;
	const void *data = cursor_take(rows, size);

	return cursor_over(data ? data : "", data ? size : 0);
}

static inline struct cursor row_read_bytes(struct cursor *rows)
{
	return row_read_items(rows, 1);
}

static inline char *row_read_text(struct cursor *rows)
{
	struct cursor text = row_read_bytes(rows);

	return g_strndup((const char *)text.at, text.left);
}

/* Items past the array's end are left as they were, and those past `n_items` are skipped. */
static inline void row_read_array(struct cursor *rows, void *items, size_t n_items,
				  size_t item_bytes)
{
	struct cursor all = row_read_items(rows, item_bytes);

	memcpy(items, all.at, MIN(all.left, n_items * item_bytes));
}
