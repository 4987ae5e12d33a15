/*
 * Keeps a host token from using another host's ids. The store recognises a repeated batch by its
 * run id, and limits and retires hosts by their agent id. So a batch with the right host name and a
 * stolen id could make another host's batches count as repeats, or use up its limits.
 *
 * An id belongs to the hosts that have sources with it in the store. Any thread may call.
 */
#pragma once

#include "collector/store/store.h"
#include "collector/tokens/scope.h"

typedef struct Ownership Ownership;

Ownership *ownership_new(Store *store);
void ownership_free(Ownership *ownership);

/*
 * Fails with DENIED unless each of `batches`, which are TallyBatch, is within the scope, has ids
 * that are free or of a host in the scope, and leaves its host within the limit on sources,
 * for which it may erase that host's old ones.
 * `ids_are_trusted` says that the collector chose the ids, as it does for an import.
 */
bool ownership_check(Ownership *ownership, const Scope *scope, const GPtrArray *batches,
		     bool ids_are_trusted, GError **error);
