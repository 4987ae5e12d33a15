/* The thread that keeps a store compacted and within its limits, and the store's metrics. */
#pragma once

#include "collector/store/store.h"

typedef struct Keeper Keeper;

/* INVALID if the store's options would erase much of it at once, and that is not confirmed. */
Keeper *keeper_new(Store *store, GError **error);
/* Waits for the step in hand. */
void keeper_stop(Keeper *keeper);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Keeper, keeper_stop)

void keeper_metrics(Keeper *keeper, GString *out);
