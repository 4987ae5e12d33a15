/*
 * What a migration leaves besides the data: how far it got, and which batches the SQLite store had
 * acknowledged. Both are documents that never change once a collector has started.
 */
#pragma once

#include "collector/store/clickhouse/database.h"

struct ch_progress {
	uint64_t fingerprint; /* of the SQLite store; 0 if no migration has begun */
	uint64_t done, total; /* pieces */
};

bool ch_progress_read(ClickHouse *self, struct ch_progress *progress, GError **error);
bool ch_progress_write(ClickHouse *self, const struct ch_progress *progress, GError **error);

struct ch_legacy_run {
	uint64_t run, first, last;
};

/* Stores an array of struct ch_legacy_run. */
bool ch_legacy_write(ClickHouse *self, GArray *runs, GError **error);

/* Fills `self->legacy`. It fails while a migration is unfinished. */
bool ch_legacy_load(ClickHouse *self, GError **error);
bool ch_legacy_has(const ClickHouse *self, uint64_t run, uint64_t sequence);
