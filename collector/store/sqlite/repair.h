/*
 * Repairs the store once a read has met damage: salvage.h copies what is readable, rebuild.h makes
 * the copy whole again, and the copy replaces the store. Queries go on meanwhile, and writes wait.
 */
#pragma once

#include "collector/store/sqlite/state.h"

/* Does nothing unless damage has been met. After a failure, it tries ever less often. */
bool repair_store(void *store, GError **error);
/* Removes the copy of a repair that was cut short. */
void repair_remove_leftovers(const SqliteStore *store);
