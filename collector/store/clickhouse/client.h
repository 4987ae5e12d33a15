/*
 * Statements over ClickHouse's HTTP interface. Any thread.
 *
 * SQL is made of constants and numbers only. Rows travel as RowBinary, and so do the lists that a
 * statement tests with IN. A result is whole before anyone reads it. Every statement of ours may
 * safely run twice, so one that cannot reach a server is sent to the next.
 */
#pragma once

#include <inttypes.h>

#include "collector/store/clickhouse/faults.h"
#include "collector/store/clickhouse/rowbinary.h"

typedef struct ChClient ChClient;

ChClient *ch_client_new(const struct store_options *options, GError **error);
void ch_client_free(ChClient *client);

const char *ch_client_database(const ChClient *client);
size_t ch_client_servers(const ChClient *client);
/* Grows whenever ClickHouse is unavailable, after which it may have lost what it had. */
unsigned ch_client_outages(const ChClient *client);
ChFaults *ch_client_faults(const ChClient *client);

/* Before other threads use it. Until then, statements run outside the database. */
void ch_client_enter(ChClient *client, unsigned major_version, unsigned replicas);

/* `limits` gives a statement its deadline and the most bytes of its result; NULL for defaults. */
bool ch_insert(ChClient *client, const struct store_query *limits, const char *table,
	       const GString *rows, GError **error);
/* Runs a statement that has no result on each of the servers. */
bool ch_run_on_each(ChClient *client, const char *sql, GError **error);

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

#define CH_ABSENCE "ClickHouse lacks Tally's tables"
#define CH_ABSENCE_REMEDY "restore the server that lost them, or drop the database and restart"

/* Turns an error that would advise to narrow a query into one that says to wait. Returns false. */
bool ch_push_back(GError **error);
