/*
 * Makes the batches of an import count all together or not at all. Its sources are hidden from
 * queries while they are stored, and are erased if that fails or the collector dies.
 */
#pragma once

#include "collector/store/store.h"

typedef struct Staging Staging;

Staging *staging_new(Store *store);
/* Has what was stored erased, unless staging_commit() succeeded. */
void staging_free(Staging *staging);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Staging, staging_free)

/* First for every batch. Their sources must be new to the store. */
void staging_add(Staging *staging, const TallyBatch *batch);
/* Before each store_put(), of which each must be of a bounded size. */
bool staging_hold(Staging *staging, GError **error);
bool staging_commit(Staging *staging, GError **error);
