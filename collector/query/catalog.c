#include "collector/query/catalog.h"

#include "collector/query/text_set.h"
#include "collector/store/source.h"
#include "tally/profile/profile.h"

/* About what each takes. */
#define ENTRY_BYTES (4 * KIB)
#define SOURCE_BYTES 128

struct listing {
	const Selection *selection;
	GPtrArray *entries;
	GHashTable *index;
	size_t bytes;
};

static void entry_free(void *data)
{
	struct catalog_entry *entry = data;

	g_free(entry->event);
	g_free((char *)entry->measure.unit);
	g_hash_table_unref(entry->source_ids);
	g_hash_table_unref(entry->captures);
	g_hash_table_unref(entry->label_names);
	g_free(entry);
}

static struct catalog_entry *entry_of(struct listing *listing, const char *event,
				      struct store_measure measure)
{
	g_autofree char *key = g_strdup_printf("%d %zu %s%s", measure.aggregation, strlen(event),
					       event, measure.unit);
	struct catalog_entry *entry = g_hash_table_lookup(listing->index, key);

	if (entry)
		return entry;
	entry = g_new(struct catalog_entry, 1);
	*entry = (struct catalog_entry){
		g_strdup(event),
		{ g_strdup(measure.unit), measure.aggregation },
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
		text_set_new(),
		text_set_new(),
		INT64_MAX,
	};
	g_ptr_array_add(listing->entries, entry);
	g_hash_table_insert(listing->index, g_steal_pointer(&key), entry);
	listing->bytes += ENTRY_BYTES;
	return entry;
}

static void add_label_name(void *name, void *value, void *names)
{
	text_set_add(names, name);
}

static bool add_span(void *context, const struct store_span *span, GError **error)
{
	struct listing *listing = context;
	const struct store_query *query = &listing->selection->query;
	const struct store_source *source = span->source;

	/* An import may have no duration. */
	if (span->first_start_ns >= query->to_ns ||
	    MAX(span->last_end_ns, span->first_start_ns + 1) <= query->from_ns)
		return true;
	for (size_t i = 0; span->events[i]; i++) {
		if (!g_strv_contains(span->sampled_events, span->events[i]))
			continue;

		struct catalog_entry *entry = entry_of(listing, span->events[i], span->measures[i]);

		g_hash_table_add(entry->source_ids, g_memdup2(&source->id, sizeof(source->id)));
		text_set_add(entry->captures, source->capture);
		text_set_add_all(entry->label_names, source->sample_labels);
		g_hash_table_foreach(source->labels, add_label_name, entry->label_names);
		entry->first_start_ns = MIN(entry->first_start_ns, span->first_start_ns);
		entry->last_end_ns = MAX(entry->last_end_ns, span->last_end_ns);
		listing->bytes += SOURCE_BYTES;
	}
	return selection_check(listing->selection, listing->bytes, error);
}

GPtrArray *catalog_read(const Selection *selection, GError **error)
{
	g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_free);
	g_autoptr(GHashTable) index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	if (!store_spans(selection->context->store, &selection->query, add_span,
			 &(struct listing){ selection, entries, index }, error))
		return NULL;
	return g_steal_pointer(&entries);
}

struct finder {
	const Selection *selection;
	const char *const *by;
	catalog_values_fn each;
	void *context;
};

static bool find_kept(void *context, const struct store_group *group, GError **error)
{
	const struct finder *finder = context;

	for (size_t i = 0; i < group->n_rows; i++)
		if (group->rows[i].weight)
			return finder->each(finder->context, group->values, error);
	return true;
}

/* Losses have only the labels of their source. */
static bool find_lost(void *context, const struct store_facts *row, GError **error)
{
	const struct finder *finder = context;
	g_autoptr(GPtrArray) values = NULL;
	u128 weight = 0;

	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		weight += tally_loss_value(&row->facts, loss, VALUE_WEIGHT);
	if (!weight || !row->primary ||
	    !selection_accepts_unlabelled(finder->selection, row->source))
		return true;
	values = g_ptr_array_new();
	for (const char *const *label = finder->by; *label; label++)
		g_ptr_array_add(values, (char *)source_label(row->source, *label));
	return finder->each(finder->context, (const char *const *)values->pdata, error);
}

static bool has_source(const void *source_ids, uint64_t id)
{
	return g_hash_table_contains((GHashTable *)source_ids, &id);
}

bool catalog_label_values(const Selection *selection, const struct catalog_entry *entry,
			  const char *const *by, catalog_values_fn each, void *context,
			  GError **error)
{
	struct finder finder = { selection, by, each, context };
	struct store_query query = selection->query;
	Store *store = selection->context->store;

	query.event = entry->event;
	query.keeps_source = has_source;
	query.keeps_context = entry->source_ids;
	return store_stacks(store, &query, by, NULL, find_kept, &finder, error) &&
	       store_facts(store, &query, find_lost, &finder, error);
}
