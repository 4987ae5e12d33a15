#include "collector/store/clickhouse/spans.h"

#include <xxhash.h>

static void free_life(void *data)
{
	ChLife *life = data;

	g_bytes_unref(life->identity);
	source_free(life->source);
	span_free(life->span);
	g_free(life);
}

GHashTable *ch_lives_new(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_life);
}

bool ch_lives_merge(GHashTable *lives, GBytes *identity, Span *span, GError **error)
{
	g_autoptr(Span) more = span;
	uint64_t id = source_id(identity);
	ChLife *life = g_hash_table_lookup(lives, &id);

	if (life) {
		span_merge(life->span, more);
		return true;
	}

	Source *source =
		source_new(g_bytes_get_data(identity, NULL), g_bytes_get_size(identity), error);
	if (!source)
		return false;
	life = g_new(ChLife, 1);
	*life = (ChLife){ g_bytes_ref(identity), source, g_steal_pointer(&more) };
	g_hash_table_insert(lives, &source->id, life);
	return true;
}

static bool read_lives(GHashTable *lives, ChSelect *select, GError **error)
{
	while (select->rows.left) {
		struct cursor text = row_read_bytes(&select->rows);
		struct cursor packed = row_read_bytes(&select->rows);
		g_autoptr(GBytes) identity = g_bytes_new(text.at, text.left);
		Span *span = span_unpack(packed.at, packed.left, error);

		if (!span || !ch_lives_merge(lives, identity, span, error))
			return false;
	}
	return ch_select_check(select, error);
}

bool ch_lives_read(GHashTable *lives, ChClient *client, const GString *ids,
		   const struct store_query *limits, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT identity, span FROM spans_v2 FINAL WHERE source IN wanted");

	g_string_append_len(ch_select_list(select, "wanted", "id UInt64"), ids->str, ids->len);
	return ch_select_run(select, client, limits, error) && read_lives(lives, select, error);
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

void ch_life_write(const ChLife *life, GString *rows)
{
	g_autoptr(GString) packed = g_string_new(NULL);

	span_pack(life->span, packed);
	row_u64(rows, life->source->id);
	row_u64(rows, shape_of(&life->span->view));
	row_u64(rows, life->span->sequence);
	row_u64(rows, ch_agent_id(life->source->agent));
	row_u64(rows, life->span->view.first_start_ns);
	row_u64(rows, life->span->last_start_ns);
	row_bytes(rows, g_bytes_get_data(life->identity, NULL), g_bytes_get_size(life->identity));
	row_bytes(rows, packed->str, packed->len);
}

GHashTable *ch_sources_new(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
				     (GDestroyNotify)source_free);
}

GHashTable *ch_sources_select(ClickHouse *self, const struct store_query *query, GError **error)
{
	g_autoptr(GHashTable) sources = ch_sources_new();
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT any(identity) FROM spans_v2 WHERE last_start >= %" PRId64
			      " AND first_start < %" PRId64 " GROUP BY source",
			      query->from_ns, query->to_ns);

	if (!ch_select_run(select, self->client, query, error))
		return NULL;
	while (select->rows.left) {
		struct cursor identity = row_read_bytes(&select->rows);
		Source *source = source_new(identity.at, identity.left, error);

		if (!source)
			return NULL;
		if (source_is_selected(source, query))
			g_hash_table_replace(sources, &source->id, source);
		else
			source_free(source);
	}
	return g_steal_pointer(&sources);
}

void ch_sources_restrict(GHashTable *sources, ChSelect *select)
{
	GString *list = ch_select_list(select, "selected", "id UInt64");
	GHashTableIter each;
	void *id;

	for (g_hash_table_iter_init(&each, sources); g_hash_table_iter_next(&each, &id, NULL);)
		row_u64(list, *(uint64_t *)id);
	ch_select_add(select, "source IN selected");
}

bool ch_spans(void *backend, const struct store_query *query, store_span_fn each, void *context,
	      GError **error)
{
	ClickHouse *self = backend;
	g_autoptr(ChSelect) select = ch_select_new("SELECT identity, span FROM spans_v2 FINAL");
	g_autoptr(GHashTable) lives = ch_lives_new();
	struct ch_horizons horizons;
	GHashTableIter next;
	ChLife *life;

	if (!ch_horizons_get(self->horizons, &horizons, error) ||
	    !ch_select_run(select, self->client, query, error) || !read_lives(lives, select, error))
		return false;
	g_hash_table_iter_init(&next, lives);
	while (g_hash_table_iter_next(&next, NULL, (void **)&life)) {
		life->span->view.source = life->source;
		if (life->span->last_start_ns >= horizons_oldest(&horizons.current) &&
		    source_is_selected(life->source, query) &&
		    !each(context, &life->span->view, error))
			return false;
	}
	return true;
}
