/*
 * Rows that end in a checksum of all their other columns, keys included.
 *
 * ClickHouse checks its own files. This also catches what changed on the way there, in its memory
 * or in a merge, which it then stored with a good checksum of its own.
 */
#pragma once

#include "collector/store/clickhouse/select.h"

/* Ends the row that began at the offset `start`. */
void ch_verified_end(GString *rows, size_t start);

/* "SELECT * FROM name ", for the caller to go on with. */
ChSelect *ch_verified_select(const char *name);
/*
 * Gives the next intact row of such a select, or false at the end. Other rows are noted for repair,
 * and counted in `n_bad_rows`.
 */
bool ch_verified_next(ChSelect *select, struct cursor *row);
