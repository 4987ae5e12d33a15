/*
 * Keeps the number of sources within its limits by erasing old ones, so that a host in a crash loop
 * goes on being stored, at the cost of its own shortest runs. Any thread.
 */
#pragma once

#include "collector/store/source.h"

/*
 * Makes room for a new source. With `limit_host`, all the agents of its host count together toward
 * ADMISSION_MAX_AGENT_SOURCES. Fails with DENIED if nothing may be erased for it.
 */
bool source_limit_make_room(Store *store, const Source *source, bool limit_host, GError **error);
