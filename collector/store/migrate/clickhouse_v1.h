/* Reads the ClickHouse tables of schema version 1. */
#pragma once

#include "collector/store/clickhouse/select.h"
#include "collector/store/load.h"

/* All but schema_versions, NULL-terminated. */
extern const char *const clickhouse_v1_tables[];

/* Fails if the tables hold only part of an SQLite store that was being copied into them. */
bool clickhouse_v1_check(ChClient *client, GError **error);
/*
 * How much longer collectors that have just been shut out may still write; 0 if none was running.
 */
bool clickhouse_v1_writes_for(ChClient *client, int64_t *ns, GError **error);

typedef struct ClickHouseV1 ClickHouseV1;

ClickHouseV1 *clickhouse_v1_open(ChClient *client, GError **error);
void clickhouse_v1_close(ClickHouseV1 *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClickHouseV1, clickhouse_v1_close)

/* Its read() ends with CONFLICT if the tables were written to meanwhile. */
const struct load_reader *clickhouse_v1_view(const ClickHouseV1 *reader);
