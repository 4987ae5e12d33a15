/*
 * Statements over ClickHouse's HTTP interface. Any thread.
 *
 * SQL is made of constants and numbers only. Rows travel as RowBinary, and so do the lists that a
 * statement tests with IN. A result is whole before anyone reads it. Every statement of ours may
 * safely run twice, so one that cannot reach a server is sent to the next.
 */
#pragma once

#include <inttypes.h>

#include "collector/store/clickhouse/exception.h"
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

/* A table that is sent with a statement, which can test it with IN. */
struct ch_list {
	const char *name, *columns;
	GString *rows;
};

/* One statement and its reply. */
struct ch_exchange {
	const char *sql;
	const GString *rows; /* to insert, or NULL */
	const GArray *lists; /* struct ch_list, or NULL */
	GString *reply;

	/* Set by the client: */
	struct store_query limits;
	bool unreachable;
	long exception; /* ClickHouse's number for why it failed, or 0 */
};

/* Sends it to the first server that can be reached. */
bool ch_client_send(ChClient *client, const struct store_query *limits,
		    struct ch_exchange *exchange, GError **error);
