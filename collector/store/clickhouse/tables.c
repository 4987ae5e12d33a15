#include "collector/store/clickhouse/tables.h"

#include <glib.h>

/* As ch_partition_ns() has it, so that expiry drops whole partitions. */
#define BY_TIME "PARTITION BY (tier, intDiv(period, if(tier = 0, 3600000000000, 86400000000000))) "

const struct ch_table ch_tables[] = {
	{ "blocks_v2",
	  "tier UInt8, period Int64, kind UInt8, source UInt64, bucket Int64, part UInt64, "
	  "slice UInt32, version UInt64, event UInt64, checksum UInt64, body String, "
	  "series Array(UInt64), stacks Array(UInt64), cpus Array(UInt16), "
	  "counts Array(UInt64), weights Array(UInt64)",
	  "Replacing", "version",
	  BY_TIME "ORDER BY (tier, period, kind, source, bucket, part, slice)", "source", 16 },
	{ "catalog_v2",
	  "tier UInt8, period Int64, source UInt64, bucket Int64, part UInt64, version UInt64, "
	  "slices UInt32, lost UInt8, checksum UInt64",
	  "Replacing", "version", BY_TIME "ORDER BY (tier, period, source, bucket, part)", "source",
	  2048 },
	{ "marks_v2", "tier UInt8, bucket Int64, source UInt64, token UInt64, pending Int64",
	  "Summing", "pending", "ORDER BY (tier, bucket, source, token)", "source", 8192 },
	{ "rollups_v2",
	  "tier UInt8, period Int64, slot UInt32, bucket Int64, piece UInt32, version UInt64, "
	  "size UInt32, body String, checksum UInt64",
	  "Replacing", "version", BY_TIME "ORDER BY (tier, slot, bucket, piece)",
	  "cityHash64(tier, bucket)", 4 },
	{ "batches_v2",
	  "tier UInt8, period Int64, source UInt64, start Int64, sequence UInt64, version UInt8, "
	  "size UInt32, body String, checksum UInt64",
	  "Replacing", "version", BY_TIME "ORDER BY (period, source, start, sequence)", "source",
	  32 },
	{ "receipts_v2",
	  "tier UInt8, period Int64, run UInt64, sequence UInt64, entry UInt8, state UInt8, "
	  "source UInt64, start Int64, checksum UInt64",
	  "Replacing", "state", BY_TIME "ORDER BY (run, sequence, entry)", "run", 512 },
	{ "receipt_ranges_v2",
	  "tier UInt8, period Int64, run UInt64, first UInt64, last UInt64, checksum UInt64",
	  "Replacing", NULL, BY_TIME "ORDER BY (run, first, last)", "run", 512 },
	{ "dictionary_v2",
	  "tier UInt8, period Int64, kind UInt8, id UInt64, body String, checksum UInt64",
	  "Replacing", NULL, BY_TIME "ORDER BY (kind, id)", "id", 512 },
	{ "spans_v2",
	  "source UInt64, shape UInt64, sequence UInt64, agent UInt64, first_start Int64, "
	  "last_start Int64, identity String, span String, checksum UInt64",
	  "Replacing", "sequence", "ORDER BY (source, shape)", "source", 256 },
	{ "documents_v2",
	  "kind String, key String, version Int64, expires Int64, body String, checksum UInt64",
	  "Replacing", "version", "ORDER BY (kind, key)", "cityHash64(kind, key)", 64 },
	{ "horizons_v2", "slot UInt8, declared Int64, since Array(Int64), checksum UInt64",
	  "Replacing", "declared", "ORDER BY slot", "slot", 8192 },
	/* Every later version of the schema must keep these columns: see layout.h. */
	{ "schema_versions", "version UInt32, key UInt64, cluster String, weights String",
	  "Replacing", NULL, "ORDER BY (version, key)", "key", 8192 },
	{ NULL },
};

const struct ch_table *ch_table(const char *name)
{
	const struct ch_table *table = ch_tables;

	while (table->name && !g_str_equal(table->name, name))
		table++;
	g_assert(table->name);
	return table;
}
