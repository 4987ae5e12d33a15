/*
 * Rollups: for each minute, ten minutes, hour and day, the stacks of many hosts summed and pruned.
 *
 * They are a cache above both back ends. Each function's self and total in them are exact, and the
 * tree is short by at most its stated error. A query checks every rollup against the store before
 * it uses it, and reads around one that is stale, damaged or missing. Start at manifest.h.
 */
#pragma once

#include "collector/store/rollup/cache.h"

typedef struct Rollups Rollups;

/* No put may be running during either. `symbols` may be NULL. */
Rollups *rollups_new(Store *store, Symbols *symbols, struct rollup_limits limits);
void rollups_free(Rollups *rollups);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rollups, rollups_free)

/* For rollup_read(). */
RollupCache *rollups_cache(Rollups *rollups);

/* Looks at one bucket that is due at `now_ns`, and sets `more` if there was one. */
bool rollups_step(Rollups *rollups, int64_t now_ns, bool *more, GError **error);
/* Queues what the store already has, and starts a thread that takes those steps. */
void rollups_start(Rollups *rollups);

void rollups_metrics(Rollups *rollups, GString *out);
