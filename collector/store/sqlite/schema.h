/* The tables of the SQLite store, and the version of its format. */
#pragma once

#include "collector/store/sqlite/connection.h"

#define SCHEMA_VERSION 2
#define SCHEMA_APPLICATION_ID 0x54414c59 /* "TALY" */

/* Creates the tables in an empty file. Refuses any other file but a store that it can read. */
bool schema_ensure(Connection *connection, const char *path, GError **error);
/* The same, but it creates nothing. UNSUPPORTED for an older format. */
bool schema_check(Connection *connection, const char *path, GError **error);

/* A running total that triggers keep: "sources", "backlog", "raw_bytes" or "document_bytes". */
int64_t schema_total(Connection *connection, const char *name);
