/* The thread that keeps a store compacted and within its limits, and the store's metrics. */
#pragma once

#include "collector/store/store.h"

typedef struct Maintenance Maintenance;

/* INVALID if the store's options would erase much of it at once, and that is not confirmed. */
Maintenance *maintenance_new(Store *store, GError **error);
/* Waits for the step in hand. */
void maintenance_stop(Maintenance *maintenance);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Maintenance, maintenance_stop)

/* The parts that await repair, plus the holes that damage has left. Never waits for the store. */
uint64_t maintenance_count_damage(Maintenance *maintenance);
void maintenance_metrics(Maintenance *maintenance, GString *out);
