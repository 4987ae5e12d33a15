/*
 * Shares compaction among the collectors that are running. Each signs a document now and then, and
 * takes the sources of its place in the list. While they disagree, work is done twice or waits.
 */
#pragma once

#include "collector/store/clickhouse/database.h"

/* Keeps `self->compactors` up to date. For the thread that maintains. */
bool ch_compactors_sign(ClickHouse *self, GError **error);
/* Hands this collector's share to the others, without waiting for its signature to expire. */
void ch_compactors_leave(ClickHouse *self);
