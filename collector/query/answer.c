#include "collector/query/answer.h"

#include "tally/base/text.h"
#include "tally/profile/profile.h"

#define MAX_AVAILABLE 200
#define MAX_DESCRIBED 10

json_t *answer_sorted_texts(GHashTable *set, size_t limit)
{
	g_autoptr(GList) texts = g_list_sort(g_hash_table_get_keys(set), (GCompareFunc)strcmp);
	json_t *array = json_array();

	for (const GList *text = texts; text && json_array_size(array) < limit; text = text->next)
		json_array_append_new(array, tally_json_text(text->data));
	return array;
}

struct capture {
	char *name;
	GHashTable *events, *sampled_events, *agents;
	int64_t from_ns, to_ns;
};

static GHashTable *text_set_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void text_set_add(GHashTable *set, const char *const *texts)
{
	for (; *texts; texts++)
		if (!g_hash_table_contains(set, *texts))
			g_hash_table_add(set, g_strdup(*texts));
}

static void capture_free(void *data)
{
	struct capture *capture = data;

	g_hash_table_unref(capture->events);
	g_hash_table_unref(capture->sampled_events);
	g_hash_table_unref(capture->agents);
	g_free(capture->name);
	g_free(capture);
}

static bool add_span(void *captures, const struct store_span *span, GError **error)
{
	struct capture *capture = g_hash_table_lookup(captures, span->source->capture);

	if (!capture) {
		capture = g_new(struct capture, 1);
		*capture = (struct capture){ g_strdup(span->source->capture), text_set_new(),
					     text_set_new(), text_set_new(), INT64_MAX };
		g_hash_table_insert(captures, capture->name, capture);
	}
	text_set_add(capture->events, span->events);
	text_set_add(capture->sampled_events, span->sampled_events);
	text_set_add(capture->agents, (const char *[]){ span->source->agent, NULL });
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

static json_t *capture_json(const struct capture *capture)
{
	return json_pack("{so so so so so so}", "capture", tally_json_text(capture->name), "events",
			 answer_sorted_texts(capture->events, SIZE_MAX), "sampled_events",
			 answer_sorted_texts(capture->sampled_events, SIZE_MAX), "hosts",
			 json_integer(g_hash_table_size(capture->agents)), "from",
			 tally_json_time(capture->from_ns), "to", tally_json_time(capture->to_ns));
}

json_t *answer_available(const Selection *selection, GError **error)
{
	g_autoptr(GHashTable) captures =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, capture_free);
	struct store_query query = selection->query;
	g_autoptr(GList) newest = NULL;
	json_t *available;

	query.captures = NULL;
	query.event = NULL;
	query.match = NULL;
	if (!store_spans(selection->archive->store, &query, add_span, captures, error))
		return NULL;
	available = json_array();
	newest = g_list_sort(g_hash_table_get_values(captures), compare_captures);
	for (const GList *at = newest; at && json_array_size(available) < MAX_AVAILABLE;
	     at = at->next)
		json_array_append_new(available, capture_json(at->data));
	return available;
}

static json_t *scope_json(const Selection *selection, size_t n_hosts)
{
	bool filtered = tally_selector_filters_samples(selection->match);
	g_autofree char *message = g_strdup_printf(
		"the ledger is that of %zu host%s over the whole range%s", n_hosts,
		n_hosts == 1 ? "" : "s",
		filtered ? ", not of the matching samples alone: counts and losses cannot be "
			   "pinned on a process"
			 : "");

	return json_pack("{sIsbss}", "hosts", (json_int_t)n_hosts, "filtered", filtered, "message",
			 message);
}

static json_t *audit_json(const Selection *selection, const Roll *roll)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();
	size_t n_hosts = 0;
	json_t *object;

	for (size_t i = 0; i < roll->hosts->len; i++)
		n_hosts += host_add_to_audit(roll_host(roll, i), audit);
	object = tally_audit_json(audit);
	json_object_set_new(object, "scope", scope_json(selection, n_hosts));
	return object;
}

static json_t *captures_json(const Selection *selection)
{
	json_t *captures = selection->captures ? json_array() : json_null();

	for (char **capture = selection->captures; capture && *capture; capture++)
		json_array_append_new(captures, tally_json_text(*capture));
	return captures;
}

json_t *answer_of_roll(const Survey *survey, const Roll *roll, bool empty, GError **error)
{
	const Selection *selection = survey->selection;
	const struct store_query *query = &selection->query;
	json_t *available = empty ? answer_available(selection, error) : NULL;

	if (empty && !available)
		return NULL;
	return json_pack("{so ss? so so so so sI so* so}", "event", tally_json_text(query->event),
			 "unit", query->event ? tally_event_unit(query->event) : NULL, "captures",
			 captures_json(selection), "match", tally_json_text(selection->match_text),
			 "from", tally_json_time(query->from_ns), "to",
			 tally_json_time(query->to_ns), "resolution_ns",
			 (json_int_t)query->resolution_ns, "available", available, "audit",
			 audit_json(selection, roll));
}

json_t *answer_new(const Survey *survey, bool empty, GError **error)
{
	g_autoptr(Roll) roll = roll_call(survey, error);

	return roll ? answer_of_roll(survey, roll, empty, error) : NULL;
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void describe_capture(GString *out, const json_t *capture)
{
	const json_t *events = json_object_get(capture, "sampled_events");

	g_string_append_printf(out, "  capture=%s from=%s to=%s", text_at(capture, "capture"),
			       text_at(capture, "from"), text_at(capture, "to"));
	for (size_t i = 0; i < json_array_size(events); i++) {
		g_string_append(out, " event=");
		tally_text_append_printable(out, json_string_value(json_array_get(events, i)));
	}
	g_string_append(out, json_array_size(events) ? "\n" : " (counters only)\n");
}

void answer_describe(GString *out, const json_t *answer)
{
	const json_t *scope = json_object_get(json_object_get(answer, "audit"), "scope");
	const json_t *available = json_object_get(answer, "available");

	if (text_at(answer, "match")) {
		g_string_append(out, "match: ");
		tally_text_append_printable(out, text_at(answer, "match"));
		g_string_append_printf(out, "\n%s\n", text_at(scope, "message"));
	}
	if (available)
		g_string_append(out, json_array_size(available)
					     ? "nothing matches; these have data:\n"
					     : "nothing matches: the collector has no data yet\n");
	for (size_t i = 0; i < MIN(json_array_size(available), MAX_DESCRIBED); i++)
		describe_capture(out, json_array_get(available, i));
}
