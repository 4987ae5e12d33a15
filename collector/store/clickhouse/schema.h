/* Tally's tables, on one server or across a cluster. docs/clickhouse.md says what each holds. */
#pragma once

#include "collector/store/clickhouse/layout.h"
#include "collector/store/tiers.h"

typedef struct {
	ChClient *client;
	const char *cluster; /* or NULL */
	unsigned major_version, replicas;
	bool on_cluster; /* one server hands each definition to the others */
	struct ch_versions versions;
} ChSchema;

/* Learns the topology and the versions, and may create the database if there is none. */
bool ch_schema_open(ChSchema *schema, ChClient *client, const char *cluster, bool may_create,
		    GError **error);
/* Adds this version's tables, empty, to a database of an older one, and records the version. */
bool ch_schema_upgrade(const ChSchema *schema, GError **error);

/* Runs ALTER TABLE on every server's part of `table`. */
bool ch_schema_alter(const ChSchema *schema, const char *table, const char *change, GError **error);

/* What the active parts take on disk, on one replica of each shard. */
bool ch_schema_bytes(const ChSchema *schema, uint64_t *bytes, uint64_t *raw_bytes, GError **error);

/* A partition of `tier` spans this long. Raw batches are in tier 0, and the rest in the top. */
static inline int64_t ch_partition_ns(unsigned tier)
{
	return tier ? DAY_NS : HOUR_NS;
}
