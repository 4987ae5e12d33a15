/* The agents that an admin has retired, kept as JSON in the store's documents. */
#pragma once

#include "collector/store/store.h"

#define RETIRED_KIND "retired"

/* Records that the agent is no longer expected, until it next sends something. */
bool retired_add(Store *store, const char *agent, int64_t now_unix_ns, GError **error);

/* Maps each retired agent's id to when it was retired, as a pointer to int64_t. */
GHashTable *retired_read(Store *store, GError **error);
