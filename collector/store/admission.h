/* Which valid batches a store refuses for good. Each refusal sets the item's outcome and reason. */
#pragma once

#include "collector/store/tiers.h"

/* Data from further ahead could not expire, and would crowd out the rest. */
#define ADMISSION_MAX_AHEAD_NS (NS_PER_S * 24 * 3600)
#define ADMISSION_MAX_BATCH_NODES 1000000
#define ADMISSION_MAX_BATCH_FUNCTIONS 500000
#define ADMISSION_MAX_BATCH_SAMPLES 1000000 /* rows of them, of all events */
#define ADMISSION_MAX_BATCH_SERIES 65536    /* sampled ones, and label sets that are only counted */
#define ADMISSION_MAX_BATCH_COUNTS 262144   /* by label set, of all events */
#define ADMISSION_MAX_SOURCE_EVENTS 512
#define ADMISSION_MAX_AGENT_SOURCES 10000
#define ADMISSION_MAX_PUSHED_SOURCES 100000 /* of one host, which may stand for a whole fleet */

/*
 * The sequence numbers of pushed batches start here. They never form runs, so a store that keeps
 * runs may forget their receipts once they have arrived as long ago as the finest tier reaches.
 */
#define ADMISSION_FIRST_PUSHED_SEQUENCE (INT64_C(1) << 62)

static inline uint64_t admission_max_sources(bool pushed)
{
	return pushed ? ADMISSION_MAX_PUSHED_SOURCES : ADMISSION_MAX_AGENT_SOURCES;
}

/* Judges what the batch alone can tell. */
bool admission_check(struct store_item *item, const struct horizons *horizons);

/* If the batch is too far ahead of the collector's clock, asks for it again later, and is true. */
bool admission_put_off(struct store_item *item);

#define ADMISSION_STORE_IS_FULL                                                                    \
	"the store already has %s sources, which is the limit; "                                   \
	"raise --max-sources or shorten --retention"
#define ADMISSION_TOO_MANY_IMPORTS                                                                 \
	"its host already has %d imports, which is the limit; "                                    \
	"give another host, or erase some with DELETE /v1/data"

/*
 * Judges a batch of a source that is new, given how many are retained of its agent and in all. Past
 * a limit it leaves the outcome RETRY, and store_put() makes room and puts the item again.
 */
bool admission_check_source(struct store_item *item, uint64_t of_agent, uint64_t in_all,
			    uint64_t max_in_all);

/* Rejects the item with a reason, and returns false. */
bool admission_refuse(struct store_item *item, const char *format, ...) G_GNUC_PRINTF(2, 3);
