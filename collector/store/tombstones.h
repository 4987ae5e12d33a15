/* A store's tombstones, held in memory so that every put and query can heed them. Any thread. */
#pragma once

#include "collector/store/tombstone.h"

/* How long a collector may go without seeing a tombstone that another has written. */
#define TOMBSTONES_STALE_NS NS_PER_S

typedef struct Tombstones Tombstones;

Tombstones *tombstones_new(Store *store, bool is_shared);
void tombstones_free(Tombstones *tombstones);
Tombstones *store_tombstones(Store *store);

/* A reference to an array of Tombstone, which never changes. It reads the store if it must. */
GPtrArray *tombstones_get(Tombstones *tombstones, GError **error);
/* The same, but it also reads a shared store while an erasure or an import is under way. */
GPtrArray *tombstones_get_latest(Tombstones *tombstones, GError **error);
/* The array as it was last read. */
GPtrArray *tombstones_held(Tombstones *tombstones);
/* Says that one was saved or removed, or may have been. */
void tombstones_changed(Tombstones *tombstones);

/* NULL if `all` has none with this key. */
const Tombstone *tombstones_find(const GPtrArray *all, const char *key);
/* If the item's batch is of erased data, sets its outcome so that it is not sent again. */
bool tombstones_refuse(const GPtrArray *all, struct store_item *item);

/* A query that skips the imports which are not stored whole. It must not be moved. */
typedef struct {
	struct store_query query;
	const struct store_query *asked;
	GPtrArray *all;
} VisibleQuery;

/* Returns the query to run, which is `query` itself if nothing is hidden. */
const struct store_query *visible_query_init(VisibleQuery *visible, Tombstones *tombstones,
					     const struct store_query *query);
void visible_query_clear(VisibleQuery *visible);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VisibleQuery, visible_query_clear)
