/* The thread that keeps a store compacted and within its limits, and the store's metrics. */
#pragma once

#include "collector/store/store.h"

typedef struct Maintenance Maintenance;

/* INVALID if the store's options would erase much of it at once, and that is not confirmed. */
Maintenance *maintenance_new(Store *store, GError **error);
/* Waits for the step in hand. */
void maintenance_stop(Maintenance *maintenance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Maintenance, maintenance_stop)

void maintenance_metrics(Maintenance *maintenance, GString *out);
