#include "collector/store/sqlite/scan.h"

#include "collector/store/damage.h"

#define SOURCE_BYTES 800 /* about what one takes in memory */

/* Takes `failure`, which may be NULL. False unless the query can go on. */
static bool survive(Connection *connection, const struct store_query *query, GError *failure,
		    GError **error)
{
	if (!failure)
		connection_check(connection, &failure);
	connection_note_damage(connection, failure);
	if (!failure || damage_skip(query, &failure))
		return true;
	g_propagate_error(error, failure);
	return false;
}

static bool scan_rows(Connection *connection, Rows *rows, const struct store_query *query,
		      scan_source_fn each, void *context, GError **error)
{
	while (connection_next(connection, rows)) {
		struct cursor identity = rows_blob(rows, 0);
		GError *failure = NULL;
		g_autoptr(Source) source = source_new(identity.at, identity.left, &failure);
		bool done = source && store_query_check(query, 0, &failure) &&
			    (!source_is_selected(source, query) ||
			     each(context, g_steal_pointer(&source), rows_blob(rows, 1), &failure));

		if ((!done && !failure) || !survive(connection, query, failure, error))
			return false;
	}
	return survive(connection, query, NULL, error);
}

#define SELECT_SOURCES                                                                             \
	"SELECT identity, span FROM sources"                                                       \
	" WHERE last_start >= ? AND first_start < ?"

bool scan_sources(Connection *connection, const struct store_query *query, int64_t from_ns,
		  int64_t to_ns, scan_source_fn each, void *context, GError **error)
{
	if (!query->captures) {
		g_autoptr(Rows) rows = connection_select(connection, SELECT_SOURCES,
							 VALUES(INTEGER(from_ns), INTEGER(to_ns)));

		return scan_rows(connection, rows, query, each, context, error);
	}
	for (const char *const *capture = query->captures; *capture; capture++) {
		g_autoptr(Rows) rows =
			connection_select(connection, SELECT_SOURCES " AND capture = ?",
					  VALUES(INTEGER(from_ns), INTEGER(to_ns), TEXT(*capture)));

		/* A capture that is listed twice still counts once. */
		if (!g_strv_contains(capture + 1, *capture) &&
		    !scan_rows(connection, rows, query, each, context, error))
			return false;
	}
	return true;
}

Span *scan_find_span(Connection *connection, uint64_t source)
{
	g_autoptr(Rows) rows = connection_select(
		connection, "SELECT span FROM sources WHERE id = ?", VALUES(INTEGER(source)));
	struct cursor packed;

	if (!connection_next(connection, rows))
		return NULL;
	packed = rows_blob(rows, 0);
	return span_unpack(packed.at, packed.left, &connection->failure);
}

static bool take_source(void *context, Source *source, struct cursor span, GError **error)
{
	Scan *scan = context;

	g_ptr_array_add(scan->sources, source);
	scan->bytes += SOURCE_BYTES;
	return store_query_check(scan->query, scan->bytes, error);
}

/* Returns the horizons. It holds no more than it reads, since a full store must go on evicting. */
static struct horizons hold_data(Scan *scan, bool raw)
{
	SqliteStore *store = scan->store;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
	int64_t from_ns = scan->query->from_ns;

	for (unsigned tier = 0; tier < TIERS; tier++)
		scan->needed.tier_ns[tier] = MAX(store->horizons.tier_ns[tier], from_ns);
	scan->needed.raw_ns = raw ? MAX(store->horizons.raw_ns, from_ns) : INT64_MAX;
	store->query_horizons = g_list_prepend(store->query_horizons, &scan->needed);
	return store->horizons;
}

static Scan *begin(SqliteStore *store, const struct store_query *query, bool raw, GError **error)
{
	g_autoptr(Scan) scan = g_new0(Scan, 1);
	struct horizons horizons;

	scan->store = store;
	scan->query = query;
	scan->sources = g_ptr_array_new_with_free_func((GDestroyNotify)source_free);
	scan->blocks = g_array_new(false, false, sizeof(struct scanned_block));
	scan->facts = g_string_new(NULL);
	horizons = hold_data(scan, raw);
	if (!store_query_check(query, 0, error) ||
	    !tiers_cover(&horizons, query, &scan->cover, error))
		return NULL;
	scan->connection = database_read(store->database, error);
	if (!scan->connection)
		return NULL;
	if (scan->cover.n_segments &&
	    !scan_sources(scan->connection, query, scan->cover.segments[0].from_ns, query->to_ns,
			  take_source, scan, error))
		return NULL;
	return g_steal_pointer(&scan);
}

Scan *scan_begin(SqliteStore *store, const struct store_query *query, GError **error)
{
	return begin(store, query, false, error);
}

Scan *scan_begin_raw(SqliteStore *store, const struct store_query *query, GError **error)
{
	return begin(store, query, true, error);
}

void scan_end(Scan *scan)
{
	if (scan->connection)
		database_end_read(scan->store->database, scan->connection);
	g_mutex_lock(&scan->store->lock);
	scan->store->query_horizons = g_list_remove(scan->store->query_horizons, &scan->needed);
	g_mutex_unlock(&scan->store->lock);
	g_ptr_array_unref(scan->sources);
	g_array_unref(scan->blocks);
	g_string_free(scan->facts, true);
	g_free(scan);
}

static void take_block(Scan *scan, Rows *rows, bool with_facts)
{
	struct cursor facts = with_facts ? rows_blob(rows, 4) : cursor_over(NULL, 0);
	struct scanned_block block = { rows_integer(rows, 1), rows_integer(rows, 2),
				       rows_integer(rows, 3), scan->facts->len, facts.left };

	g_string_append_len(scan->facts, (const char *)facts.at, facts.left);
	g_array_append_val(scan->blocks, block);
}

#define SELECT_BLOCKS "SELECT tier, start, id, dictionary, facts FROM blocks WHERE source = ?"

static void read_compacted(Scan *scan, uint64_t source, const struct segment *segment,
			   bool with_facts)
{
	g_autoptr(Rows) rows = connection_select(
		scan->connection,
		SELECT_BLOCKS " AND compacted = 1 AND tier = ? AND start >= ? AND start < ?",
		VALUES(INTEGER(source), INTEGER(segment->tier), INTEGER(segment->from_ns),
		       INTEGER(segment->to_ns)));

	while (connection_next(scan->connection, rows))
		take_block(scan, rows, with_facts);
}

/* A uncompacted block counts where the cover uses its tier or a coarser one. */
static void read_uncompacted(Scan *scan, uint64_t source, bool with_facts)
{
	const struct segment *segments = scan->cover.segments;
	g_autoptr(Rows) rows = connection_select(
		scan->connection,
		SELECT_BLOCKS
		" AND compacted = 0 AND tier IN (0, 1, 2, 3) AND start >= ? AND start < ?",
		VALUES(INTEGER(source), INTEGER(segments[0].from_ns),
		       INTEGER(segments[scan->cover.n_segments - 1].to_ns)));

	G_STATIC_ASSERT(TOP_TIER == 4);
	while (connection_next(scan->connection, rows)) {
		const struct segment *segment = segments;

		while (segment->to_ns <= rows_integer(rows, 1))
			segment++;
		if (rows_integer(rows, 0) <= segment->tier)
			take_block(scan, rows, with_facts);
	}
}

static int compare_blocks(const void *a, const void *b)
{
	const struct scanned_block *left = a, *right = b;

	return (left->start_ns > right->start_ns) - (left->start_ns < right->start_ns);
}

bool scan_read_blocks(Scan *scan, const Source *source, bool with_facts, GError **error)
{
	database_step_aside(scan->store->database, scan->connection);
	g_array_set_size(scan->blocks, 0);
	g_string_truncate(scan->facts, 0);
	for (size_t i = 0; i < scan->cover.n_segments; i++)
		read_compacted(scan, source->id, &scan->cover.segments[i], with_facts);
	read_uncompacted(scan, source->id, with_facts);
	g_array_sort(scan->blocks, compare_blocks);
	return connection_check(scan->connection, error) &&
	       store_query_check(scan->query, scan->bytes + scan->facts->len, error);
}

bool scan_check(Scan *scan, GError **error)
{
	return survive(scan->connection, scan->query, NULL, error);
}

bool scan_visit(Scan *scan, scan_visit_fn visit, void *context, GError **error)
{
	for (unsigned i = 0; i < scan->sources->len; i++) {
		GError *failure = NULL;
		bool done = visit(context, scan->sources->pdata[i], &failure);

		if ((!done && !failure) || !survive(scan->connection, scan->query, failure, error))
			return false;
	}
	return true;
}
