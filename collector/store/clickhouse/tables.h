/* What each table is. docs/clickhouse.md says what each holds. */
#pragma once

#include <stddef.h>

/*
 * Rows are written by position. All copies of a row meet on the shard that its key picks. Names
 * have the schema's version in them, so that an upgrade needs no right to rename or drop a table.
 */
struct ch_table {
	const char *name, *columns;
	const char *engine, *argument, *order;
	const char *shard_key;
	unsigned granularity; /* small where rows are large, or are read one by one */
};

/* The last has no name. */
extern const struct ch_table ch_tables[];

const struct ch_table *ch_table(const char *name);
