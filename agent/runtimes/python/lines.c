#include "agent/runtimes/python/lines.h"

#include "agent/runtimes/python/note.h"
#include "tally/base/cursor.h"

#define NO_LINE_STEP (-128)

/* The kinds of entry from 3.11. Those below the first keep the line. */
enum { ONE_LINE_0 = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15 };

/* To 3.9: pairs of a step to the next line's first bytecode, and a step in lines. */
static int64_t find_in_steps(struct cursor table, int64_t line, uint32_t position)
{
	bool may_be_cut = table.left == MAX_LINE_TABLE_BYTES;

	for (uint32_t start = 0; table.left; line += (int8_t)cursor_u8(&table)) {
		start += cursor_u8(&table);
		if (start > position)
			return line;
	}
	return may_be_cut ? 0 : line;
}

/* 3.10: pairs of a range's length and its step in lines. */
static int64_t find_in_ranges(struct cursor table, int64_t line, uint32_t position)
{
	for (uint32_t end = 0; table.left >= 2;) {
		end += cursor_u8(&table);

		int8_t step = (int8_t)cursor_u8(&table);

		line += step == NO_LINE_STEP ? 0 : step;
		if (position < end)
			return step == NO_LINE_STEP ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, the lowest first, with the sign in the lowest bit of all. */
static int64_t take_signed(struct cursor *table)
{
	uint64_t value = 0;
	uint8_t byte = 0x40;

	for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = cursor_u8(table);
		value |= (uint64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: entries that also hold columns. Only the first byte of each has its top bit set. */
static int64_t find_in_locations(struct cursor table, int64_t line, uint32_t position)
{
	for (uint32_t end = 0; table.left;) {
		uint8_t head = cursor_u8(&table), kind = head >> 3 & 0xf;

		if (!(head & 0x80))
			continue;
		end += 2 * ((head & 7) + 1);
		if (kind == NO_COLUMNS || kind == LONG_FORM)
			line += take_signed(&table);
		else if (kind >= ONE_LINE_0 && kind < NO_COLUMNS)
			line += kind - ONE_LINE_0;
		if (position < end)
			return kind == NO_LOCATION || table.failed ? 0 : line;
	}
	return 0;
}

uint32_t lines_find(const struct line_table *table, uint32_t first_line, uint32_t position)
{
	struct cursor cursor = cursor_over(table->bytes, table->size);

	if (!table->bytes || position == NO_POSITION)
		return 0;
	int64_t line = table->minor <= 9    ? find_in_steps(cursor, first_line, position)
		       : table->minor == 10 ? find_in_ranges(cursor, first_line, position)
					    : find_in_locations(cursor, first_line, position);

	return line > 0 && line <= INT32_MAX ? line : 0;
}
