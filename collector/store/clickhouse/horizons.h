/*
 * The horizons that all collectors share. Any thread.
 *
 * Nothing locks ClickHouse, so a horizon acts in stages, each of which outlasts any statement that
 * began under the stage before.
 */
#pragma once

#include "collector/store/clickhouse/schema.h"
#include "collector/store/tiers.h"

/* No put or step of compaction acts on what it read longer ago than this. */
#define CH_WORK_TIMEOUT_NS (90 * NS_PER_S)
#define CH_STAGE_NS (300 * NS_PER_S)

struct ch_horizons {
	struct horizons current;   /* queries and new batches keep within these */
	struct horizons sealed;	   /* a stage old: not even a half-stored batch is finished */
	struct horizons droppable; /* two stages old */
	int64_t declared_ns;	   /* the latest; 0 if none ever was */
};

typedef struct ChHorizons ChHorizons;

ChHorizons *ch_horizons_new(ChClient *client, const char *cluster);
void ch_horizons_free(ChHorizons *shared);

/*
 * As ClickHouse had them at most a second ago. Every put and query begins here, so this is also
 * where a database that is no longer whole is noticed.
 */
bool ch_horizons_get(ChHorizons *shared, struct ch_horizons *horizons, GError **error);
bool ch_horizons_declare(ChHorizons *shared, const struct horizons *horizons, int64_t now_unix_ns,
			 GError **error);

/* Whether any horizon, as last read, is after `ns`. */
bool ch_horizons_are_ahead(ChHorizons *shared, int64_t ns);
/* Puts these in place of all that were declared, and waits until that shows. */
bool ch_horizons_rewind(ChHorizons *shared, const ChSchema *schema, const struct horizons *horizons,
			int64_t now_unix_ns, GError **error);
