/* What the files that read ClickHouse's version 1 share. */
#pragma once

#include "collector/store/migrate/clickhouse_v1.h"
#include "collector/store/migrate/v1.h"
#include "collector/store/tiers.h"
#include "tally/base/intern.h"

struct ClickHouseV1 {
	struct load_reader view;
	ChClient *client;
	GPtrArray *lives;	   /* struct load_source, of which a source may have several */
	GHashTable *sources;	   /* from a stored id to its struct store_source */
	GHashTable *runs;	   /* from the hash of a run to its hex digits */
	GHashTable *imports;	   /* from a stored id to its V1Import */
	struct tally_intern stale; /* the buckets whose sum of the tier below is out of date */
};

/* NULL for a source that has expired. */
static inline const struct store_source *v1_find_source(const ClickHouseV1 *reader, uint64_t id)
{
	return g_hash_table_lookup(reader->sources, GSIZE_TO_POINTER(id));
}

/* clickhouse_v1_select.c */

/* Runs it with the time that a scan of a large table may take. */
bool v1_select(ChClient *client, ChSelect *select, GError **error);

/* Takes the result of a select. */
typedef bool (*v1_rows_fn)(void *context, ChSelect *select, Load *load, GError **error);
/*
 * Reads a table a few megabytes at a time. `listing` gives a row for each piece, in order: two
 * 64-bit keys and a size. `fetch` finds the rows of the pieces whose keys are in the list `wanted`.
 */
bool v1_select_pieces(ChClient *client, const char *listing, const char *fetch, v1_rows_fn take,
		      void *context, Load *load, GError **error);

/* Reads the rows of a table that belong to one hour or day. */
typedef bool (*v1_partition_fn)(ClickHouseV1 *reader, unsigned tier, int64_t from_ns, int64_t to_ns,
				Load *load, GError **error);
/* Calls `each` for the partitions of `table`, the coarsest tier and then the oldest first. */
bool v1_select_partitions(ClickHouseV1 *reader, const char *table, v1_partition_fn each, Load *load,
			  GError **error);

/* clickhouse_v1_blocks.c */

/* Fill `reader->imports` and `reader->stale`. */
bool v1_read_imports(ClickHouseV1 *reader, GError **error);
bool v1_read_marks(ClickHouseV1 *reader, GError **error);
bool v1_read_blocks(ClickHouseV1 *reader, unsigned tier, int64_t from_ns, int64_t to_ns, Load *load,
		    GError **error);

/* clickhouse_v1_dictionary.c: looks up what the hashes in one day's blocks stand for. */

typedef struct V1Dictionary V1Dictionary;

V1Dictionary *v1_dictionary_new(void);
void v1_dictionary_free(V1Dictionary *dictionary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(V1Dictionary, v1_dictionary_free)

/* Each returns a number for the hash. That of a series is its index in the block's table. */
uint32_t v1_dictionary_want_series(V1Dictionary *dictionary, uint64_t hash);
uint32_t v1_dictionary_want_stack(V1Dictionary *dictionary, uint64_t hash);
/* Fetches all that was wanted, and sets the block's tables, which last as the dictionary does. */
bool v1_dictionary_fetch(V1Dictionary *dictionary, ChClient *client, int64_t day_ns,
			 struct load_block *block, GError **error);
/* The node of a stack, by its number. */
uint32_t v1_dictionary_node(V1Dictionary *dictionary, uint32_t stack); /* or TALLY_ABSENT */
bool v1_dictionary_has_series(const V1Dictionary *dictionary, uint32_t series);
