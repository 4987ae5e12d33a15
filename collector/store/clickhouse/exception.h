/* Reads the exception with which ClickHouse answered a statement. `reply` is that answer's body. */
#pragma once

#include "tally/base/error.h"

/* Its number, or 0 if the reply has none. */
long ch_exception_read(const char *reply);

/* Whether the database or a table does not exist. */
bool ch_exception_is_absence(long exception);
/* Older servers take one insert with a quorum at a time for each table, and refuse any other. */
bool ch_exception_awaits_quorum(long exception);
/* The name of the part that the server could not read, or NULL if it failed otherwise. */
char *ch_exception_damaged_part(long exception, const char *reply);
/* The name of the table that the reply speaks of, or NULL. */
char *ch_exception_table(const char *reply);

/* Sets an error with its cause and a remedy, and returns false. */
bool ch_exception_fail(const char *reply, const char *server, long status, GError **error);

#define CH_ABSENCE "ClickHouse lacks Tally's tables"
#define CH_ABSENCE_REMEDY "restore the server that lost them, or drop the database and restart"

/* Turns an error that would advise to narrow a query into one that says to wait. Returns false. */
bool ch_push_back(GError **error);
