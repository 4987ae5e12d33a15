#include "collector/query/available.h"

#include "collector/query/text_set.h"

#define MAX_AVAILABLE 200

struct capture {
	char *name;
	GHashTable *events, *sampled_events, *hosts;
	int64_t from_ns, to_ns;
};

static void capture_free(void *data)
{
	struct capture *capture = data;

	g_hash_table_unref(capture->events);
	g_hash_table_unref(capture->sampled_events);
	g_hash_table_unref(capture->hosts);
	g_free(capture->name);
	g_free(capture);
}

static bool add_span(void *captures, const struct store_span *span, GError **error)
{
	struct capture *capture = g_hash_table_lookup(captures, span->source->capture);
	g_autofree char *host = g_strconcat(span->source->agent, span->source->host, NULL);

	if (!capture) {
		capture = g_new(struct capture, 1);
		*capture = (struct capture){ g_strdup(span->source->capture), text_set_new(),
					     text_set_new(), text_set_new(), INT64_MAX };
		g_hash_table_insert(captures, capture->name, capture);
	}
	text_set_add_all(capture->events, span->events);
	text_set_add_all(capture->sampled_events, span->sampled_events);
	text_set_add(capture->hosts, host);
	capture->from_ns = MIN(capture->from_ns, span->first_start_ns);
	capture->to_ns =
		MAX(capture->to_ns, MAX(span->last_end_ns, span->first_start_ns + NS_PER_MS));
	return true;
}

static int compare_captures(const void *left, const void *right)
{
	const struct capture *a = left, *b = right;

	return COMPARE(b->to_ns, a->to_ns) ?: strcmp(a->name, b->name);
}

static void available_clear(void *data)
{
	struct available_capture *capture = data;

	g_free(capture->name);
	g_strfreev(capture->events);
	g_strfreev(capture->sampled_events);
}

GArray *available_captures(const Selection *selection, GError **error)
{
	g_autoptr(GHashTable) captures =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, capture_free);
	struct store_query query = selection->query;
	g_autoptr(GList) newest = NULL;
	GArray *available;

	query.captures = NULL;
	query.event = NULL;
	query.match = NULL;
	query.without_imports = query.only_imports = false;
	if (!store_spans(selection->context->store, &query, add_span, captures, error))
		return NULL;
	available = g_array_new(false, false, sizeof(struct available_capture));
	g_array_set_clear_func(available, available_clear);
	newest = g_list_sort(g_hash_table_get_values(captures), compare_captures);
	for (const GList *at = newest; at && available->len < MAX_AVAILABLE; at = at->next) {
		const struct capture *capture = at->data;
		struct available_capture row = {
			.name = g_strdup(capture->name),
			.events = text_set_sorted(capture->events, SIZE_MAX),
			.sampled_events = text_set_sorted(capture->sampled_events, SIZE_MAX),
			.n_hosts = g_hash_table_size(capture->hosts),
			.from_ns = capture->from_ns,
			.to_ns = capture->to_ns,
		};

		g_array_append_val(available, row);
	}
	return available;
}
