/* The facts of one source over one stretch of time, with an entry for each of its readings. */
#pragma once

#include "collector/store/store.h"
#include "tally/base/cursor.h"

typedef GArray BlockFacts; /* of struct store_facts, with no source, bucket or measure */

BlockFacts *block_facts_new(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlockFacts, g_array_unref)

BlockFacts *block_facts_of(const struct store_item *item);
BlockFacts *block_facts_from(const struct store_facts *rows, size_t n_rows);

/* Adds the entries of a packed block_facts that are about `event`, or all if that is NULL. */
bool block_facts_add(BlockFacts *block_facts, struct cursor packed, const char *event,
		     GError **error);
/* Subtracts a packed block_facts's sums, which may then wrap: adding it back restores them. */
bool block_facts_subtract(BlockFacts *block_facts, struct cursor packed, GError **error);

void block_facts_pack(const BlockFacts *block_facts, GString *out);
