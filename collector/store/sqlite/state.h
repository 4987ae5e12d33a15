/* The state that the parts of the SQLite back end share, and each part's way in. */
#pragma once

#include "collector/store/backend.h"
#include "collector/store/group_commit.h"
#include "collector/store/sqlite/database.h"
#include "collector/store/sqlite/dictionaries.h"
#include "collector/store/sqlite/shares.h"

typedef struct SqliteStore {
	const struct store_options *options;
	Database *database;
	Dictionaries *dictionaries;
	Shares *shares;
	GroupCommit *group_commit;

	GMutex lock;
	struct horizons horizons; /* as committed */
	GList *query_horizons;	  /* from where on running queries need the data */

	/* For maintenance: */
	int64_t swept_ns; /* the oldest horizon that all tables were cleared to */
	bool untrimmed;	  /* the file has shrunk, but so far only in the log */
	bool log_was_full;
	bool loaded;				  /* `horizons` have been read */
	int64_t repair_after_ns, repair_pause_ns; /* monotonic */
	_Atomic uint64_t n_repairs;
} SqliteStore;

static inline struct horizons committed_horizons(SqliteStore *store)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);

	return store->horizons;
}

/* put.c */
bool put_items(void *store, struct store_item *const *items, size_t n_items, GError **error);
bool put_commit(void *store, void *const *requests, size_t n_requests, GError **error);
/* Writes the block of a batch that has been stored before. */
void put_block_again(SqliteStore *store, Connection *connection, struct store_item *item);

/* lookup.c */
bool lookup_facts(void *store, const struct store_query *query, store_facts_fn each, void *context,
		  GError **error);
bool lookup_batches(void *store, const struct store_query *query, store_batch_fn each,
		    void *context, GError **error);
bool lookup_spans(void *store, const struct store_query *query, store_span_fn each, void *context,
		  GError **error);

/* series_lookup.c */
bool lookup_series_facts(void *store, const struct store_query *query, store_series_facts_fn each,
			 void *context, GError **error);

/* sum.c */
bool sum_stacks(void *store, const struct store_query *query, const char *const *by,
		TallyTree *tree, store_group_fn each, void *context, GError **error);

/* documents.c */
bool documents_put(void *store, const struct store_document *documents, size_t n_documents,
		   GError **error);
bool documents_list(void *store, const char *kind, const char *prefix, store_document_fn each,
		    void *context, GError **error);

/* The same two within a transaction. */
void documents_write(Connection *connection, const struct store_document *document);
bool documents_read(Connection *connection, const char *kind, const char *prefix,
		    store_document_fn each, void *context, GError **error);

/* check.c */
bool check_file(const struct store_options *options, Check *check, GError **error);

/* compaction.c: compacts some of the buckets that are due, and sets `more` if there were any. */
bool compaction_step(SqliteStore *store, int64_t now_ns, bool *more, GError **error);

/* expiry.c */
void expiry_load_horizons(Connection *connection, struct horizons *horizons);
void expiry_save_horizons(Connection *connection, struct horizons horizons);
/* Moves the horizons, deletes some of what is behind them, and gives space back. */
bool expiry_step(SqliteStore *store, const struct store_clock *clock, bool *more, GError **error);
bool expiry_rewind(void *store, const struct horizons *horizons, int64_t now_ns, GError **error);
/* Whether a reader holds a log that has no room to grow, so that maintenance must wait. */
bool expiry_waits_for_log(SqliteStore *store);
/* NO_SPACE if more data would take the store past its size, or fill the disk. */
bool expiry_check_room(SqliteStore *store, Connection *connection, GError **error);
