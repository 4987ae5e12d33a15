/*
 * Fetches debug files from debuginfod servers into the catalog, on a thread of its own.
 *
 * This speaks the protocol's one request itself: libdebuginfod takes its servers from the
 * environment, and keeps a cache on disk that a stateless collector has no use for.
 */
#pragma once

#include "collector/symbols/catalog.h"

typedef struct Debuginfod Debuginfod;

/* `urls` has white space or commas between them. Each is asked in turn. */
Debuginfod *debuginfod_new(Catalog *catalog, const char *urls, GError **error);
void debuginfod_free(Debuginfod *debuginfod);

/*
 * Asks for each of `build_ids` that was not asked for lately, and waits a short while for those.
 * Returns whether it asked for any. Any thread.
 */
bool debuginfod_fetch(Debuginfod *debuginfod, const GPtrArray *build_ids, int64_t deadline_ns);
