#include "collector/store/clickhouse/spans.h"

#include <xxhash.h>

#include "collector/store/clickhouse/verified.h"

static void free_span(void *data)
{
	ChSpan *known = data;

	g_bytes_unref(known->identity);
	source_free(known->source);
	span_free(known->span);
	g_free(known);
}

GHashTable *ch_spans_new(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_span);
}

bool ch_spans_merge(GHashTable *spans, GBytes *identity, Span *span, GError **error)
{
	g_autoptr(Span) more = span;
	uint64_t id = source_id(identity);
	ChSpan *known = g_hash_table_lookup(spans, &id);

	if (known) {
		span_merge(known->span, more);
		return true;
	}

	Source *source =
		source_new(g_bytes_get_data(identity, NULL), g_bytes_get_size(identity), error);
	if (!source)
		return false;
	known = g_new(ChSpan, 1);
	*known = (ChSpan){ g_bytes_ref(identity), source, g_steal_pointer(&more) };
	g_hash_table_insert(spans, &source->id, known);
	return true;
}

static bool read_spans(GHashTable *spans, ChSelect *select, ChClient *client,
		       const struct store_query *limits, GError **error)
{
	struct cursor row;

	if (!ch_select_run(select, client, limits, error))
		return false;
	while (ch_verified_next(select, &row)) {
		cursor_take(&row, 6 * sizeof(uint64_t)); /* what only ClickHouse needs */

		struct cursor text = row_read_bytes(&row), packed = row_read_bytes(&row);
		g_autoptr(GBytes) identity = g_bytes_new(text.at, text.left);
		Span *span = span_unpack(packed.at, packed.left, error);

		if (!span || !ch_spans_merge(spans, identity, span, error))
			return false;
	}
	return ch_select_check(select, error);
}

static ChSelect *select_spans(void)
{
	ChSelect *select = ch_verified_select("spans_v2");

	ch_select_add(select, "FINAL WHERE " CH_READABLE);
	return select;
}

bool ch_spans_read(GHashTable *spans, ChClient *client, const GString *ids,
		   const struct store_query *limits, GError **error)
{
	g_autoptr(ChSelect) select = select_spans();

	ch_select_add(select, " AND source IN wanted");
	g_string_append_len(ch_select_list(select, "wanted", "id UInt64"), ids->str, ids->len);
	return read_spans(spans, select, client, limits, error);
}

bool ch_spans_read_range(GHashTable *spans, ChClient *client, const struct store_query *query,
			 GError **error)
{
	g_autoptr(ChSelect) select = select_spans();

	ch_select_add(select, " AND last_start >= %" PRId64 " AND first_start < %" PRId64,
		      query->from_ns, query->to_ns);
	return read_spans(spans, select, client, query, error);
}

uint64_t ch_agent_id(const char *agent)
{
	return XXH3_64bits(agent, strlen(agent));
}

static uint64_t hash_names(const char *const *names, uint64_t hash)
{
	for (; *names; names++)
		hash = XXH3_64bits_withSeed(*names, strlen(*names), hash);
	return hash + 1;
}

/* What a later sequence number does not make obsolete. It soon stops changing. */
static uint64_t shape_of(const struct store_span *span)
{
	int64_t numbers[] = { span->first_start_ns, span->window_ns, span->ended };

	return hash_names(span->sampled_events,
			  hash_names(span->events, XXH3_64bits(numbers, sizeof(numbers))));
}

void ch_span_write(const ChSpan *known, GString *rows)
{
	g_autoptr(GString) packed = g_string_new(NULL);
	size_t start = rows->len;

	span_pack(known->span, packed);
	row_u64(rows, known->source->id);
	row_u64(rows, shape_of(&known->span->view));
	row_u64(rows, known->span->sequence);
	row_u64(rows, ch_agent_id(known->source->agent));
	row_u64(rows, known->span->view.first_start_ns);
	row_u64(rows, known->span->last_start_ns);
	row_bytes(rows, g_bytes_get_data(known->identity, NULL), g_bytes_get_size(known->identity));
	row_bytes(rows, packed->str, packed->len);
	ch_verified_end(rows, start);
}

static int compare_spans(const void *left, const void *right)
{
	uint64_t a = (*(ChSpan *const *)left)->source->id,
		 b = (*(ChSpan *const *)right)->source->id;

	return (a > b) - (a < b);
}

GPtrArray *ch_spans_choose(GHashTable *spans, const struct store_query *query, bool selected)
{
	GPtrArray *chosen = g_ptr_array_new();
	GHashTableIter next;
	ChSpan *known;

	g_hash_table_iter_init(&next, spans);
	while (g_hash_table_iter_next(&next, NULL, (void **)&known))
		if (source_is_selected(known->source, query) == selected)
			g_ptr_array_add(chosen, known);
	g_ptr_array_sort(chosen, compare_spans);
	return chosen;
}

void ch_spans_restrict(const GPtrArray *spans, ChSelect *select)
{
	GString *list = ch_select_list(select, "selected", "id UInt64");

	row_u64(list, 0); /* so that the list is never empty */
	for (unsigned i = 0; i < spans->len; i++)
		row_u64(list, ((const ChSpan *)spans->pdata[i])->source->id);
	ch_select_add(select, "source IN selected");
}

bool ch_spans(void *backend, const struct store_query *query, store_span_fn each, void *context,
	      GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChSelect) select = select_spans();
	g_autoptr(GHashTable) spans = ch_spans_new();
	struct ch_horizons horizons;
	GHashTableIter next;
	ChSpan *known;

	if (!ch_horizons_get(self->horizons, &horizons, error) ||
	    !read_spans(spans, select, self->client, query, error) ||
	    (select->n_bad_rows && !ch_skip_damage(query, "span", error)))
		return false;
	/* No repair removes such a part, so failing would stop maintenance for good. */
	if (select->skipped->len && query->damaged)
		*query->damaged = true;
	g_hash_table_iter_init(&next, spans);
	while (g_hash_table_iter_next(&next, NULL, (void **)&known)) {
		known->span->view.source = known->source;
		if (known->span->last_start_ns >= horizons_oldest(&horizons.current) &&
		    source_is_selected(known->source, query) &&
		    !each(context, &known->span->view, error))
			return false;
	}
	return true;
}
