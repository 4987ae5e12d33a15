/*
 * Blocks as they were read, held against what the catalog lists.
 *
 * A checksum shows that a row is as it was written, but not that a row is missing, as it is once
 * ClickHouse has detached a broken part. So a second table lists each block after it is written.
 * Readers read that table first: whatever it lists must then be among the rows.
 */
#pragma once

#include "collector/store/clickhouse/blocks.h"
#include "tally/base/intern.h"

#define CH_ALL_KINDS ((1U << CH_KINDS) - 1)

struct ch_block {
	struct ch_place place;	 /* the key */
	uint64_t listed_version; /* 0 if the catalog does not have it */
	uint32_t listed_slices;
	uint32_t n_rows[CH_KINDS]; /* that are intact, and as new as the catalog says */
	bool is_lost;		   /* its hole is recorded */
	bool has_bad_row;
};

typedef struct {
	ChClient *client;
	const struct store_query *limits;
	struct tally_intern blocks; /* struct ch_block */
	GArray *rows;		    /* struct ch_row: the intact ones, by source and then time */
	ChSelect *select;	    /* which holds their bytes */
	unsigned kinds;		    /* a bit for each kind of row that was read */
	bool list_is_damaged;
} ChInventory;

ChInventory *ch_inventory_new(ChClient *client, const struct store_query *limits);
void ch_inventory_free(ChInventory *inventory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChInventory, ch_inventory_free)

/* Appends a condition on the columns tier, period, source, bucket and part. */
typedef void (*ch_restrict_fn)(const void *context, ChSelect *select);

/* Reads the entries of the catalog that meet the condition. */
bool ch_inventory_list(ChInventory *inventory, ch_restrict_fn restrict_to, const void *context,
		       GError **error);
/* Lists the blocks, and then reads their rows of one kind, or of all for CH_KINDS. Call it once. */
bool ch_inventory_read(ChInventory *inventory, enum ch_kind kind, enum ch_detail detail,
		       ch_restrict_fn restrict_to, const void *context, GError **error);

/* Adds to `spans` those of its sources that it lacks, as far as they are stored. */
bool ch_inventory_read_spans(const ChInventory *inventory, GHashTable *spans, GError **error);

static inline const struct ch_block *ch_inventory_at(const ChInventory *inventory, uint32_t index)
{
	return tally_intern_row(&inventory->blocks, index);
}

/* NULL if it was neither listed nor read. */
struct ch_block *ch_inventory_find(const ChInventory *inventory, const struct ch_place *place);
/* Whether the rows that were asked for are all there, and intact. */
bool ch_inventory_is_whole(const ChInventory *inventory, const struct ch_block *block);
/*
 * Removes the rows of each block that is not whole. Notes for repair those that are not yet known
 * to be lost, and returns how many they are.
 */
size_t ch_inventory_drop_damaged(ChInventory *inventory);
