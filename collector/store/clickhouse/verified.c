#include "collector/store/clickhouse/verified.h"

#include <stdlib.h>
#include <xxhash.h>

#include "collector/store/clickhouse/tables.h"

void ch_verified_end(GString *rows, size_t start)
{
	row_u64(rows, XXH3_64bits(rows->str + start, rows->len - start));
}

ChSelect *ch_verified_select(const char *name)
{
	const struct ch_table *table = ch_table(name);
	ChSelect *select = ch_select_new("SELECT * FROM %s ", name);
	g_auto(GStrv) columns = g_strsplit(table->columns, ", ", CH_MAX_COLUMNS);

	select->table = table->name;
	for (size_t i = 0; columns[i]; i++) {
		const char *type = strchr(columns[i], ' ') + 1, *bits = strpbrk(type, "1368");

		select->columns[i].item_bytes = bits ? strtoul(bits, NULL, 10) / 8 : 1;
		select->columns[i].has_length = !bits || g_str_has_prefix(type, "Array");
	}
	return select;
}

bool ch_verified_next(ChSelect *select, struct cursor *row)
{
	struct cursor *rows = &select->rows;
	uint64_t checksum;

	while (rows->left) {
		*row = *rows;
		for (const struct ch_column *column = select->columns; column->item_bytes; column++)
			if (column->has_length)
				row_read_items(rows, column->item_bytes);
			else
				cursor_take(rows, column->item_bytes);
		if (rows->failed)
			return false;
		row->left -= rows->left + sizeof(checksum);
		memcpy(&checksum, row->at + row->left, sizeof(checksum));
		if (checksum == XXH3_64bits(row->at, row->left))
			return true;
		select->n_bad_rows++;
		ch_faults_add(select->faults, (struct ch_fault){ CH_BAD_ROW, .table = select->table,
								 .checksum = checksum });
	}
	return false;
}
