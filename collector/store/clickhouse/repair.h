/*
 * Repairs the damage that readers have met. For the thread that maintains, in any collector.
 *
 * It reads everything again before it acts. A row that fails its checksum is deleted. What is
 * missing is summed again from the tier below, or else from raw batches. Failing both, the hole is
 * recorded, and the catalog says from then on that the block is lost.
 */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/clickhouse/inventory.h"

bool ch_repair(void *self, GError **error);
struct store_repairs ch_repairs(void *backend);
