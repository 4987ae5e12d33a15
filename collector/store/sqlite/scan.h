/*
 * One query's walk over the sources that it selects, and over the blocks of each.
 *
 * Each source is read in one transaction, which is all that its sum needs to be exact. Between
 * sources the scan may move on to a later one. What it needs is not deleted while it lasts.
 */
#pragma once

#include "collector/store/span.h"
#include "collector/store/sqlite/state.h"

struct scanned_block {
	int64_t start_ns, id, dictionary;
	size_t facts_at, facts_size; /* in the scan's `facts` */
};

typedef struct Scan {
	SqliteStore *store;
	const struct store_query *query;
	Connection *connection;
	struct horizons needed; /* nothing from these times on is deleted */
	struct cover cover;
	GPtrArray *sources; /* those with windows in the range */
	GArray *blocks; /* struct scanned_block: those of the source last read, in order of time */
	GString *facts;
	size_t bytes; /* that the sources take */
} Scan;

Scan *scan_begin(SqliteStore *store, const struct store_query *query, GError **error);
/* The same, and the raw batches stay too. */
Scan *scan_begin_raw(SqliteStore *store, const struct store_query *query, GError **error);
void scan_end(Scan *scan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scan, scan_end)

/* connection_check(), but damage fails only a query that cannot do without the data. */
bool scan_check(Scan *scan, GError **error);

/* Calls `visit` for each source. If it meets damage, the rest of that source is skipped. */
typedef bool (*scan_visit_fn)(void *context, const Source *source, GError **error);
bool scan_visit(Scan *scan, scan_visit_fn visit, void *context, GError **error);

/* Reads the blocks that make up a source's part of the range. */
bool scan_read_blocks(Scan *scan, const Source *source, bool with_facts, GError **error);

/* NULL if the store has no such source, and with the connection's failure set if it is damaged. */
Span *scan_find_span(Connection *connection, uint64_t source);

/* Takes each source that the query selects. `span` is packed. */
typedef bool (*scan_source_fn)(void *context, Source *source, struct cursor span, GError **error);
/* Those with a window that starts in [from, to). */
bool scan_sources(Connection *connection, const struct store_query *query, int64_t from_ns,
		  int64_t to_ns, scan_source_fn each, void *context, GError **error);
