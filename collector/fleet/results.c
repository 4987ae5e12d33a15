#include "collector/fleet/results.h"

#include "collector/query/text_set.h"

static void result_free(void *data)
{
	struct capture_result *result = data;

	g_hash_table_unref(result->sampled_events);
	g_free(result);
}

static bool add_span(void *results, const struct store_span *span, GError **error)
{
	struct capture_result *result = g_hash_table_lookup(results, span->source->capture);

	if (!result) {
		result = g_new(struct capture_result, 1);
		*result = (struct capture_result){ INT64_MAX, 0, INT64_MAX, text_set_new() };
		g_hash_table_insert(results, g_strdup(span->source->capture), result);
	}
	result->from_ns = MIN(result->from_ns, span->first_start_ns);
	result->to_ns = MAX(result->to_ns, span->last_end_ns);
	result->began_ns =
		(int64_t)CLAMP((i128)span->first_start_ns - span->skew_ns, 0, result->began_ns);
	text_set_add_all(result->sampled_events, span->sampled_events);
	return true;
}

GHashTable *results_read(Store *store, const Plan *const *plans, size_t n_plans, GError **error)
{
	g_autoptr(GHashTable) results =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, result_free);
	g_autofree const char **names = g_new0(const char *, n_plans + 1);

	for (size_t i = 0; i < n_plans; i++)
		names[i] = plans[i]->order->name;
	if (n_plans && !store_spans(store, &(struct store_query){ .captures = names }, add_span,
				    results, error))
		return NULL;
	return g_steal_pointer(&results);
}

/* Where the request names the event. An agent may have added ":u", which is then last. */
static size_t place_in(const char *asked, const char *event)
{
	const char *found = strstr(asked, event);

	return found ? (size_t)(found - asked) : SIZE_MAX;
}

const char *result_event(const struct capture_result *result, const Plan *plan,
			 const char *reported)
{
	g_autofree char *asked = g_strjoinv(",", (char **)tally_order_events(plan->order));
	const char *first = NULL;
	GHashTableIter each;
	void *event = NULL;

	if (!result || (reported && g_hash_table_contains(result->sampled_events, reported)))
		return reported;
	g_hash_table_iter_init(&each, result->sampled_events);
	while (g_hash_table_iter_next(&each, &event, NULL))
		if (!first || place_in(asked, event) < place_in(asked, first) ||
		    (place_in(asked, event) == place_in(asked, first) && strcmp(event, first) < 0))
			first = event;
	return first ?: reported;
}
