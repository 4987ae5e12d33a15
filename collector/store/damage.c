/* A record's key holds all of it, so recording a hole twice changes nothing. */
#include "collector/store/damage.h"

#include <inttypes.h>

#include "collector/store/tiers.h"

#define MAX_HOLES 256 /* in one set */
#define KEY_FIELDS 4

bool damage_skip(const struct store_query *query, GError **failure)
{
	if (!query->damaged || !failure || !*failure ||
	    tally_error_cause(*failure) != TALLY_ERROR_DAMAGED)
		return false;
	*query->damaged = true;
	g_clear_error(failure);
	return true;
}

struct DamageSet {
	struct damage holes[MAX_HOLES];
	size_t n_holes;
};

DamageSet *damage_set_new(void)
{
	return g_new0(DamageSet, 1);
}

void damage_set_free(DamageSet *set)
{
	g_free(set);
}

static void widen(struct damage *hole, const struct damage *other)
{
	hole->source = hole->source == other->source ? hole->source : DAMAGE_ANY_SOURCE;
	hole->from_ns = MIN(hole->from_ns, other->from_ns);
	hole->to_ns = MAX(hole->to_ns, other->to_ns);
	hole->raw_only &= other->raw_only;
}

void damage_set_add(DamageSet *set, struct damage damage)
{
	struct damage *hole = set->holes, *end = hole + set->n_holes;

	while (hole < end && (hole->source != damage.source || hole->raw_only != damage.raw_only))
		hole++;
	if (hole == end && set->n_holes < MAX_HOLES)
		set->holes[set->n_holes++] = damage;
	else
		widen(MIN(hole, end - 1), &damage);
}

bool damage_set_documents(const DamageSet *set, store_document_fn each, void *context,
			  GError **error)
{
	g_autoptr(GBytes) body = g_bytes_new_static("", 0);

	for (const struct damage *hole = set->holes; hole < set->holes + set->n_holes; hole++) {
		g_autofree char *key =
			g_strdup_printf("%016" PRIx64 " %" PRId64 " %" PRId64 " %s", hole->source,
					hole->from_ns, hole->to_ns, hole->raw_only ? "raw" : "all");

		if (!each(context, &(struct store_document){ DAMAGE_KIND, key, body }, error))
			return false;
	}
	return true;
}

struct damage damage_of_key(const char *key)
{
	g_auto(GStrv) fields = g_strsplit(key, " ", KEY_FIELDS);

	if (g_strv_length(fields) != KEY_FIELDS)
		return (struct damage){ DAMAGE_ANY_SOURCE, 0, INT64_MAX };
	return (struct damage){ g_ascii_strtoull(fields[0], NULL, 16),
				g_ascii_strtoll(fields[1], NULL, 10),
				g_ascii_strtoll(fields[2], NULL, 10),
				g_str_equal(fields[3], "raw") };
}

char *damage_describe(const struct damage *damage)
{
	GString *text = g_string_new(damage->raw_only ? "raw batches" : "data");

	if (damage->source == DAMAGE_ANY_SOURCE)
		g_string_append(text, " of unknown sources");
	else
		g_string_append_printf(text, " of the source %016" PRIx64, damage->source);
	if (damage->from_ns)
		g_string_append_printf(text, " from %s", tally_time_text(damage->from_ns).text);
	g_string_append_printf(text, " up to %s", tally_time_text(damage->to_ns).text);
	return g_string_free(text, false);
}

struct search {
	const struct store_query *query;
	bool in_raw, found;
	GHashTable *sources; /* the ids of those with a hole in the range */
};

static bool search_record(void *context, const struct store_document *document, GError **error)
{
	struct search *search = context;
	struct damage hole = damage_of_key(document->key);

	if (hole.raw_only != search->in_raw || hole.from_ns >= search->query->to_ns ||
	    hole.to_ns <= search->query->from_ns)
		return true;
	if (hole.source == DAMAGE_ANY_SOURCE)
		search->found = true;
	else
		g_hash_table_add(search->sources, g_memdup2(&hole.source, sizeof(hole.source)));
	return true;
}

static bool search_span(void *context, const struct store_span *span, GError **error)
{
	struct search *search = context;

	search->found |= g_hash_table_contains(search->sources, &span->source->id);
	return true;
}

bool damage_find(Store *store, const struct store_query *query, bool in_raw, bool *found,
		 GError **error)
{
	g_autoptr(GHashTable) sources =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	struct search search = { query, in_raw, false, sources };
	GError *failure = NULL;

	if (store_documents(store, DAMAGE_KIND, NULL, search_record, &search, &failure) &&
	    !search.found && g_hash_table_size(sources))
		store_spans(store, query, search_span, &search, &failure);
	*found |= search.found;
	if (!failure || damage_skip(query, &failure))
		return true;
	g_propagate_error(error, failure);
	return false;
}

struct census {
	struct horizons horizons;
	uint64_t n_holes;
	GPtrArray *expired; /* keys */
};

static bool count_record(void *context, const struct store_document *document, GError **error)
{
	struct census *census = context;
	struct damage hole = damage_of_key(document->key);

	if (hole.to_ns >
	    (hole.raw_only ? census->horizons.raw_ns : horizons_oldest(&census->horizons)))
		census->n_holes++;
	else
		g_ptr_array_add(census->expired, g_strdup(document->key));
	return true;
}

bool damage_count(Store *store, uint64_t *n_holes, GError **error)
{
	g_autoptr(GPtrArray) expired = g_ptr_array_new_with_free_func(g_free);
	struct census census = { .expired = expired };

	if (!store_horizons(store, &census.horizons, error) ||
	    !store_documents(store, DAMAGE_KIND, NULL, count_record, &census, error))
		return false;
	*n_holes = census.n_holes;
	for (unsigned i = 0; i < expired->len; i++) {
		struct store_document deletion = { DAMAGE_KIND, expired->pdata[i],
						   .expires_unix_ns = 1 };

		if (!store_put_documents(store, &deletion, 1, error))
			return false;
	}
	return true;
}
