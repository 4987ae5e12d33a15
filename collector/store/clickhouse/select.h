/* A SELECT statement: built piece by piece, run, and then read through a cursor. One thread. */
#pragma once

#include "collector/store/clickhouse/client.h"

/*
 * A term of a WHERE clause. If the server cannot read one of its parts, a select that has this term
 * is run again without that part. Any other fails with TALLY_ERROR_DAMAGED.
 */
#define CH_READABLE "1 /* readable */"
#define CH_MAX_COLUMNS 16

typedef struct {
	GString *sql;
	GArray *lists;
	GString *result;
	struct cursor rows;
	bool absent;	    /* it failed because the database or a table does not exist */
	GPtrArray *skipped; /* the names of the parts that it went around */

	/* For verified.h: */
	ChFaults *faults;
	const char *table;
	struct ch_column {
		unsigned item_bytes; /* 0 past the last */
		bool has_length;
	} columns[CH_MAX_COLUMNS + 1];
	size_t n_bad_rows;
} ChSelect;

ChSelect *ch_select_new(const char *format, ...) G_GNUC_PRINTF(1, 2);
void ch_select_add(ChSelect *select, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Returns the rows of a new list, for the caller to fill. The names must outlive the select. */
GString *ch_select_list(ChSelect *select, const char *name, const char *columns);
bool ch_select_run(ChSelect *select, ChClient *client, const struct store_query *limits,
		   GError **error);
void ch_select_free(ChSelect *select);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChSelect, ch_select_free)

/* Fails if the rows read so far were not of the shape expected. */
bool ch_select_check(const ChSelect *select, GError **error);

/* What the server's clock reads, to the second. */
bool ch_server_time(ChClient *client, int64_t *unix_ns, GError **error);
