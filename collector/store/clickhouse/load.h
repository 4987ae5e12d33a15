/*
 * Loads a database. Its `self` is what ch_load_new() returns.
 *
 * Every row that a load writes has a key that its content decides, so writing it again changes
 * nothing. Several collectors may therefore run the same load at once, with no lock.
 */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/load.h"

extern const struct loader ch_loader;

typedef struct ChLoad ChLoad;

ChLoad *ch_load_new(ClickHouse *target);
void ch_load_free(ChLoad *load);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChLoad, ch_load_free)

bool ch_load_progress(ClickHouse *target, struct load_progress *progress, GError **error);
