/*
 * SQLite can neither read nor delete what is on a damaged page. So all other rows are copied into a
 * scratch store, and that is then written over the damaged one in a single transaction. Readers may
 * go on throughout, and a crash leaves the one or the other.
 */
#pragma once

#include "collector/store/sqlite/connection.h"

/*
 * Copies what can be read into the empty store `to`. `from` is the writer, outside a transaction.
 *
 * A row that is lost but is still listed in an index is copied with only the columns of that index:
 * its other blobs are empty, and the rest is NULL. Adds to `incomplete`, which owns its strings,
 * the name of each table that may have lost rows without such a trace.
 */
bool salvage_rows(Connection *from, Connection *to, GPtrArray *incomplete, GError **error);

/* Replaces all of `to`. Neither is in a transaction. */
bool salvage_write_back(Connection *from, Connection *to, GError **error);
