#include "collector/fleet/fleet.h"

#include "collector/fleet/polls.h"
#include "collector/fleet/reports.h"
#include "collector/tokens/scope.h"
#include "tally/http/metrics.h"

#define MAX_RUNNING 32
#define USUAL_LISTED "50"
#define MAX_LISTED 1000
/* A host is drawn if it has sent a batch within this, plus a few of its windows. */
#define LIVE_NS (120 * NS_PER_S)
#define LIVE_WINDOWS 3

struct Fleet {
	Store *store;
	Polls *polls;
	Reports *reports;
};

Fleet *fleet_new(Store *store)
{
	Fleet *fleet = g_new0(Fleet, 1);

	fleet->store = store;
	fleet->polls = polls_new(store);
	fleet->reports = reports_new(store);
	return fleet;
}

void fleet_free(Fleet *fleet)
{
	if (!fleet)
		return;
	polls_free(fleet->polls);
	reports_free(fleet->reports);
	g_free(fleet);
}

struct candidates {
	const Plan *plan;
	GHashTable *hosts;
};

static bool add_candidate(void *context, const struct store_span *span, GError **error)
{
	const struct candidates *candidates = context;
	const Plan *plan = candidates->plan;
	const struct plan_host host = { span->source->labels, span->source->sample_labels };
	/* An old window is no sign of life: a clone may have sent it from a copied spool. */
	i128 seen_ns = MIN(span->received_unix_ns, (i128)span->last_end_ns - span->skew_ns);
	i128 quiet_ns = plan->created_ns - seen_ns;

	/* It may be always on somewhere, and then hosts that lack it would add to its totals. */
	if (strcmp(span->source->capture, plan->order->name) == 0)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "a capture named '%s' already has data, which this one would add "
				  "to\n  choose another name, or none",
				  plan->order->name);
	return span->ended || quiet_ns >= LIVE_NS + LIVE_WINDOWS * span->window_ns ||
	       plan_add_if_matching(plan, &host, candidates->hosts, error);
}

static bool check_room(const Fleet *fleet, const Plan *plan, GError **error)
{
	g_autoptr(GPtrArray) plans = plan_load_current(fleet->store, error);
	unsigned running = 0;

	for (unsigned i = 0; plans && i < plans->len; i++) {
		const Plan *other = plans->pdata[i];

		if (!other->stopped_ns && strcmp(other->order->name, plan->order->name) == 0)
			return tally_fail(
				error, TALLY_ERROR_CONFLICT,
				"the name '%s' is taken until the deadline of capture %s\n"
				"  choose another, or DELETE that capture",
				plan->order->name, other->id);
		running += !other->stopped_ns;
	}
	return plans && (running < MAX_RUNNING ||
			 tally_fail(error, TALLY_ERROR_OVERLOADED,
				    "%d fleet captures are running, which is the limit\n"
				    "  stop one, or wait",
				    MAX_RUNNING));
}

static bool start_plan(Fleet *fleet, Plan *plan, GError **error)
{
	g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct candidates candidates = { plan, hosts };

	if (!check_room(fleet, plan, error) ||
	    !store_spans(fleet->store, &(struct store_query){ 0 }, add_candidate, &candidates,
			 error))
		return false;
	/* Those that have only just started have sent no batch yet. */
	if (!polls_add_hosts(fleet->polls, plan, hosts, error))
		return false;
	plan_draw(plan, hosts);
	if (!reports_expect(fleet->reports, plan, hosts, error))
		return false;
	plan->deadline_ns = tally_unix_ns() + plan->order->duration_ns + PLAN_GRACE_NS;
	if (!plan_save(plan, fleet->store, error))
		return false;
	polls_refresh(fleet->polls);
	return true;
}

static bool reply_plan(TallyRequest *request, const Fleet *fleet, const Plan *plan, unsigned status,
		       GError **error)
{
	json_t *capture = reports_describe(fleet->reports, plan, tally_request_base_url(request),
					   true, error);

	if (capture)
		tally_reply_json(request, status, capture);
	return capture != NULL;
}

static bool start_capture(TallyRequest *request, void *fleet, GError **error)
{
	g_autoptr(json_t) body = tally_request_json(request, error);
	g_autoptr(Plan) plan = body ? plan_new(body, tally_unix_ns(), error) : NULL;

	if (!plan || !start_plan(fleet, plan, error))
		return false;

	g_autoptr(json_t) asked = plan_request_json(plan);
	g_autofree char *text = json_dumps(asked, JSON_COMPACT);
	g_autofree char *location = g_strconcat("/v1/captures/", plan->id, NULL);
	g_message("started fleet capture %s: %s", plan->id, text);
	tally_reply_location(request, location);
	return reply_plan(request, fleet, plan, 201, error);
}

static bool get_capture(TallyRequest *request, void *context, GError **error)
{
	const Fleet *fleet = context;
	g_autoptr(Plan) plan = plan_load(fleet->store, tally_request_id(request), error);

	return plan && reply_plan(request, fleet, plan, 200, error);
}

static bool stop_capture(TallyRequest *request, void *context, GError **error)
{
	const Fleet *fleet = context;
	g_autoptr(Plan) plan = plan_load(fleet->store, tally_request_id(request), error);

	if (!plan)
		return false;
	if (!plan->stopped_ns && tally_unix_ns() < plan->deadline_ns) {
		plan->stopped_ns = tally_unix_ns();
		if (!plan_save(plan, fleet->store, error))
			return false;
		polls_refresh(fleet->polls);
		g_message("stopped fleet capture %s", plan->id);
	}
	return reply_plan(request, fleet, plan, 200, error);
}

static bool list_captures(TallyRequest *request, void *context, GError **error)
{
	const Fleet *fleet = context;
	g_autoptr(json_t) captures = json_array();
	guint64 limit = 0;

	if (!g_ascii_string_to_unsigned(tally_request_parameter(request, "limit") ?: USUAL_LISTED,
					10, 1, MAX_LISTED, &limit, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID, "limit must be from 1 to %d",
				  MAX_LISTED);

	g_autoptr(GPtrArray) plans = plan_load_latest(fleet->store, limit, error);
	if (!plans)
		return false;
	for (unsigned i = 0; i < plans->len; i++) {
		json_t *capture = reports_describe(fleet->reports, plans->pdata[i],
						   tally_request_base_url(request), false, error);

		if (!capture)
			return false;
		json_array_append_new(captures, capture);
	}
	tally_reply_json(request, 200, json_pack("{sO}", "captures", captures));
	return true;
}

static bool poll_commands(TallyRequest *request, void *context, GError **error)
{
	return polls_add(((Fleet *)context)->polls, request, error);
}

static bool take_reports(TallyRequest *request, void *context, GError **error)
{
	g_autoptr(json_t) body = tally_request_json(request, error);
	const char *host = json_string_value(json_object_get(body, "host"));
	g_auto(Scope) scope = { 0 };

	if (!body || !scope_of_request(request, &scope, error) ||
	    !scope_check_host(&scope, host ?: "", error) ||
	    !reports_take(((Fleet *)context)->reports, body, error))
		return false;
	tally_reply_json(request, 200, json_object());
	return true;
}

/* Starting and stopping stay off the query pool, where they could wait behind heavy queries. */
static const struct tally_route routes[] = {
	{ "GET", "/v1/captures", ACCESS_READ, POOL_QUERY, "limit", 0, list_captures },
	{ "POST", "/v1/captures", ACCESS_ADMIN, POOL_INGEST, NULL, TALLY_MAX_ORDER_BYTES,
	  start_capture },
	{ "GET", "/v1/captures/{id}", ACCESS_READ, POOL_QUERY, NULL, 0, get_capture },
	{ "DELETE", "/v1/captures/{id}", ACCESS_ADMIN, POOL_INGEST, NULL, 0, stop_capture },
	{ "GET", "/v1/commands", ACCESS_INGEST, POOL_QUICK, POLLS_PARAMETERS, 0, poll_commands },
	{ "POST", "/v1/commands", ACCESS_INGEST, POOL_INGEST, NULL, REPORTS_MAX_BYTES,
	  take_reports },
};

void fleet_add_routes(Fleet *fleet, TallyServer *server)
{
	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), fleet);
}

void fleet_metrics(Fleet *fleet, GString *out)
{
	tally_metric(out, "tally_collector_waiting_agents", "Agents that wait for fleet captures.",
		     polls_count(fleet->polls));
}
