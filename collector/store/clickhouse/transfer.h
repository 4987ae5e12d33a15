/* Copies one piece of an SQLite store. Copying it again changes nothing. */
#pragma once

#include "collector/store/clickhouse/database.h"

struct ch_piece {
	const TallySelector *agents;
	unsigned tier;
	int64_t from_ns, to_ns; /* within one day */
	int64_t raw_ns;		/* raw batches are kept from here on */
};

/* `vault` is what sqlite_backend.open() returned. */
bool ch_transfer(ClickHouse *self, void *vault, const struct ch_piece *piece, GError **error);
