/*
 * Which batches are stored, and in which tier.
 *
 * A batch is announced before its rows are written, and gets its receipt after them. A retry that
 * finds only the announcement writes the same rows into the same tier, so they count once even if
 * the horizons have moved since.
 *
 * A migration brings its receipts as ranges of sequence numbers, in a table of their own.
 */
#pragma once

#include "collector/store/clickhouse/schema.h"
#include "collector/store/load.h"
#include "tally/base/intern.h"

enum ch_state { CH_UNSEEN, CH_ANNOUNCED, CH_STUB_STORED, CH_FULL_STORED };

struct ch_receipt {
	uint64_t run, sequence; /* the key */
	enum ch_state state;
	unsigned entry; /* the tier */
	uint64_t source;
	int64_t start_ns;
	bool in_range; /* a migration brought its receipt */
};

/* Of a source's run, in hex. */
uint64_t ch_run_id(const char *run);
void ch_receipt_write(const struct ch_receipt *receipt, GString *rows);
void ch_receipt_write_range(const struct load_receipt *range, GString *rows);

void ch_receipts_init(struct tally_intern *receipts);
/*
 * Replaces each row of `receipts`, whose key and start must be set, with the furthest that the
 * store has for that key and day. Of announcements that is the one for the finest tier.
 */
bool ch_receipts_read(struct tally_intern *receipts, ChClient *client,
		      const struct store_query *limits, GError **error);
/* Then sets `in_range` where it holds. */
bool ch_receipts_read_ranges(struct tally_intern *receipts, ChClient *client,
			     const struct store_query *limits, GError **error);
bool ch_receipts_have_ranges(ChClient *client, bool *have, GError **error);
