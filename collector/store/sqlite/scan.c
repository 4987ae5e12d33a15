#include "collector/store/sqlite/scan.h"

#define SOURCE_BYTES 800 /* about what one takes in memory */

static bool scan_rows(Link *link, Rows *rows, const struct store_query *query, scan_source_fn each,
		      void *context, GError **error)
{
	while (link_next(link, rows)) {
		struct cursor identity = rows_blob(rows, 0);
		g_autoptr(Source) source = source_new(identity.at, identity.left, error);

		if (!source || !store_query_check(query, 0, error))
			return false;
		if (source_is_selected(source, query) &&
		    !each(context, g_steal_pointer(&source), rows_blob(rows, 1), error))
			return false;
	}
	return link_check(link, error);
}

#define SELECT_SOURCES                                                                             \
	"SELECT identity, span FROM sources"                                                       \
	" WHERE last_start >= ? AND first_start < ?"

bool scan_sources(Link *link, const struct store_query *query, int64_t from_ns, int64_t to_ns,
		  scan_source_fn each, void *context, GError **error)
{
	if (!query->captures) {
		g_autoptr(Rows) rows =
			link_select(link, SELECT_SOURCES, VALUES(INTEGER(from_ns), INTEGER(to_ns)));

		return scan_rows(link, rows, query, each, context, error);
	}
	for (const char *const *capture = query->captures; *capture; capture++) {
		g_autoptr(Rows) rows =
			link_select(link, SELECT_SOURCES " AND capture = ?",
				    VALUES(INTEGER(from_ns), INTEGER(to_ns), TEXT(*capture)));

		/* A capture that is listed twice still counts once. */
		if (!g_strv_contains(capture + 1, *capture) &&
		    !scan_rows(link, rows, query, each, context, error))
			return false;
	}
	return true;
}

Span *scan_find_span(Link *link, uint64_t source)
{
	g_autoptr(Rows) rows =
		link_select(link, "SELECT span FROM sources WHERE id = ?", VALUES(INTEGER(source)));
	struct cursor packed;

	if (!link_next(link, rows))
		return NULL;
	packed = rows_blob(rows, 0);
	return span_unpack(packed.at, packed.left, &link->failure);
}

static bool take_source(void *context, Source *source, struct cursor span, GError **error)
{
	Scan *scan = context;

	g_ptr_array_add(scan->sources, source);
	scan->bytes += SOURCE_BYTES;
	return store_query_check(scan->query, scan->bytes, error);
}

Scan *scan_begin(Vault *vault, const struct store_query *query, GError **error)
{
	g_autoptr(Scan) scan = g_new0(Scan, 1);

	scan->vault = vault;
	scan->query = query;
	scan->sources = g_ptr_array_new_with_free_func((GDestroyNotify)source_free);
	scan->tiles = g_array_new(false, false, sizeof(struct scanned_tile));
	scan->facts = g_string_new(NULL);
	g_mutex_lock(&vault->lock);
	scan->horizons = vault->horizons;
	vault->pins = g_list_prepend(vault->pins, &scan->horizons);
	g_mutex_unlock(&vault->lock);
	if (!store_query_check(query, 0, error) ||
	    !tiers_tile(&scan->horizons, query, &scan->tiling, error))
		return NULL;
	scan->link = database_read(vault->database, error);
	if (!scan->link)
		return NULL;
	if (scan->tiling.n_segments &&
	    !scan_sources(scan->link, query, scan->tiling.segments[0].from_ns, query->to_ns,
			  take_source, scan, error))
		return NULL;
	return g_steal_pointer(&scan);
}

void scan_end(Scan *scan)
{
	if (scan->link)
		database_end_read(scan->vault->database, scan->link);
	g_mutex_lock(&scan->vault->lock);
	scan->vault->pins = g_list_remove(scan->vault->pins, &scan->horizons);
	g_mutex_unlock(&scan->vault->lock);
	g_ptr_array_unref(scan->sources);
	g_array_unref(scan->tiles);
	g_string_free(scan->facts, true);
	g_free(scan);
}

static void take_tile(Scan *scan, Rows *rows, bool with_facts)
{
	struct cursor facts = with_facts ? rows_blob(rows, 4) : cursor_over(NULL, 0);
	struct scanned_tile tile = { rows_integer(rows, 1), rows_integer(rows, 2),
				     rows_integer(rows, 3), scan->facts->len, facts.left };

	g_string_append_len(scan->facts, (const char *)facts.at, facts.left);
	g_array_append_val(scan->tiles, tile);
}

#define SELECT_TILES "SELECT tier, start, id, dictionary, facts FROM tiles WHERE source = ?"

static void read_folded(Scan *scan, uint64_t source, const struct segment *segment, bool with_facts)
{
	g_autoptr(Rows) rows = link_select(
		scan->link,
		SELECT_TILES " AND folded = 1 AND tier = ? AND start >= ? AND start < ?",
		VALUES(INTEGER(source), INTEGER(segment->tier), INTEGER(segment->from_ns),
		       INTEGER(segment->to_ns)));

	while (link_next(scan->link, rows))
		take_tile(scan, rows, with_facts);
}

/* A loose tile counts where the tiling uses its tier or a coarser one. */
static void read_loose(Scan *scan, uint64_t source, bool with_facts)
{
	const struct segment *segments = scan->tiling.segments;
	g_autoptr(Rows) rows =
		link_select(scan->link,
			    SELECT_TILES
			    " AND folded = 0 AND tier IN (0, 1, 2, 3) AND start >= ? AND start < ?",
			    VALUES(INTEGER(source), INTEGER(segments[0].from_ns),
				   INTEGER(segments[scan->tiling.n_segments - 1].to_ns)));

	G_STATIC_ASSERT(TOP_TIER == 4);
	while (link_next(scan->link, rows)) {
		const struct segment *segment = segments;

		while (segment->to_ns <= rows_integer(rows, 1))
			segment++;
		if (rows_integer(rows, 0) <= segment->tier)
			take_tile(scan, rows, with_facts);
	}
}

static int compare_tiles(const void *a, const void *b)
{
	const struct scanned_tile *left = a, *right = b;

	return (left->start_ns > right->start_ns) - (left->start_ns < right->start_ns);
}

bool scan_read_tiles(Scan *scan, const Source *source, bool with_facts, GError **error)
{
	database_step_aside(scan->vault->database, scan->link);
	g_array_set_size(scan->tiles, 0);
	g_string_truncate(scan->facts, 0);
	for (size_t i = 0; i < scan->tiling.n_segments; i++)
		read_folded(scan, source->id, &scan->tiling.segments[i], with_facts);
	read_loose(scan, source->id, with_facts);
	g_array_sort(scan->tiles, compare_tiles);
	return link_check(scan->link, error) &&
	       store_query_check(scan->query, scan->bytes + scan->facts->len, error);
}
