#include "collector/fleet/triggered.h"

#include "collector/store/source.h"
#include "tally/base/text.h"

#define ID_PREFIX "trigger-"
/* One that has not sent its last window by this long after its next was due never will. */
#define OVERDUE_NS (60 * NS_PER_S)

bool triggered_is_id(const char *id)
{
	return g_str_has_prefix(id, ID_PREFIX);
}

static bool add_plan(void *plans, const struct store_span *span, GError **error)
{
	const Source *source = span->source;
	const char *cause = source_label(source, TALLY_TRIGGER_LABEL);

	if (!*cause || g_str_equal(source->capture, TALLY_DEFAULT_CAPTURE))
		return true;

	Plan *plan = g_new0(Plan, 1);
	const char *const *events = *span->sampled_events ? span->sampled_events : span->events;

	plan->id = g_strconcat(ID_PREFIX, source->id_text, NULL);
	plan->order = tally_order_new();
	plan->order->name = g_strdup(source->capture);
	plan->order->events = g_new0(char *, 2);
	plan->order->events[0] = tally_text_utf8(*events ?: "");
	plan->order->mode = g_strdup(*span->sampled_events ? "sample" : "count");
	plan->order->duration_ns =
		MAX(span->last_end_ns - span->first_start_ns, NS_PER_MS) / NS_PER_MS * NS_PER_MS;
	plan->match = g_strconcat("agent=", source->agent, NULL);
	plan->fraction = 1;
	plan->created_ns = span->first_start_ns;
	plan->deadline_ns = span->last_end_ns;
	plan->failed = !span->ended &&
		       tally_unix_ns() > span->received_unix_ns + span->window_ns + OVERDUE_NS;
	plan->triggered = json_pack("{so ss so ss sn}", "trigger", tally_json_text(cause), "agent",
				    source->agent, "host", tally_json_text(source->host), "state",
				    span->ended	   ? "done"
				    : plan->failed ? "failed"
						   : "running",
				    "reason");
	if (plan->failed)
		json_object_set_new(plan->triggered, "reason",
				    json_string("the rest of its result has not come"));
	g_ptr_array_add(plans, plan);
	return true;
}

bool triggered_add_plans(Store *store, GPtrArray *plans, GError **error)
{
	g_autoptr(TallySelector) match = tally_selector_parse(TALLY_TRIGGER_LABEL "=~.+", error);

	return store_spans(store, &(struct store_query){ .match = match, .without_imports = true },
			   add_plan, plans, error);
}

/* Other hosts' captures have the same name. */
static void narrow_link(json_t *capture, const char *field, const char *match)
{
	const char *link = json_string_value(json_object_get(capture, field));

	if (link)
		json_object_set_new(capture, field, json_sprintf("%s&match=%s", link, match));
}

json_t *triggered_describe(const Plan *plan, const char *base_url, bool with_hosts)
{
	const char *state = json_string_value(json_object_get(plan->triggered, "state"));
	json_t *capture = json_pack(
		"{ss so ss sO so so so sn sn s{sisisisi} s{so so sb}}", "id", plan->id, "name",
		tally_json_text(plan->order->name), "state", state, "trigger",
		json_object_get(plan->triggered, "trigger"), "request", plan_request_json(plan),
		"created", tally_json_time(plan->created_ns), "deadline",
		tally_json_time(plan->deadline_ns), "note", "stopped", "counts", "pending", 0,
		"running", 0, "done", 0, "failed", 0, "data", "from",
		tally_json_time(plan->created_ns), "to", tally_json_time(plan->deadline_ns),
		"sampled", tally_order_samples(plan->order));

	json_object_set_new(json_object_get(capture, "counts"), state, json_integer(1));
	tally_order_add_links(plan->order, base_url, *plan->order->events, plan->created_ns,
			      plan->deadline_ns, TALLY_TRIGGER_MARGIN_NS, capture);
	narrow_link(capture, "profile", plan->match);
	narrow_link(capture, "counters", plan->match);
	json_object_set(capture, "host", json_object_get(plan->triggered, "host"));
	if (with_hosts)
		json_object_set_new(capture, "hosts", json_pack("[O]", plan->triggered));
	return capture;
}
