#include "collector/fleet/fleet.h"

#include "collector/fleet/candidates.h"
#include "collector/fleet/triggered.h"
#include "collector/tokens/scope.h"
#include "tally/http/metrics.h"

#define MAX_RUNNING 32
#define USUAL_LISTED "50"
#define MAX_LISTED 1000

struct Fleet {
	Store *store;
	Polls *polls;
	Reports *reports;
};

Fleet *fleet_new(Store *store)
{
	Fleet *fleet = g_new0(Fleet, 1);

	fleet->store = store;
	fleet->reports = reports_new(store);
	fleet->polls = polls_new(store, fleet->reports);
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

static bool has_room(const GPtrArray *plans, const Plan *plan, GError **error)
{
	unsigned running = 0;

	for (unsigned i = 0; i < plans->len; i++) {
		const Plan *other = plans->pdata[i];

		if (!other->stopped_ns && strcmp(other->order->name, plan->order->name) == 0)
			return tally_fail(
				error, TALLY_ERROR_CONFLICT,
				"the name '%s' is taken until the deadline of capture %s\n"
				"  choose another, or stop that capture",
				plan->order->name, other->id);
		running += !other->stopped_ns;
	}
	return running < MAX_RUNNING ||
	       tally_fail(error, TALLY_ERROR_OVERLOADED,
			  "%d fleet captures are running, which is the limit\n"
			  "  stop one, or wait",
			  MAX_RUNNING);
}

/* A capture that is in the way may have failed only just now, or through another collector. */
static bool check_room(const Fleet *fleet, const Plan *plan, GError **error)
{
	g_autoptr(GPtrArray) plans = plan_load_current(fleet->store, error);

	return plans &&
	       (has_room(plans, plan, NULL) || (reports_stop_failed(fleet->reports, plans, error) &&
						has_room(plans, plan, error)));
}

static bool start_plan(Fleet *fleet, Plan *plan, GError **error)
{
	if (!check_room(fleet, plan, error))
		return false;

	g_autoptr(GHashTable) hosts = candidates_find(fleet->store, fleet->polls, plan, error);
	if (!hosts)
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

static json_t *describe(TallyRequest *request, const Fleet *fleet, const Plan *plan,
			GHashTable *results, bool with_hosts, GError **error)
{
	const struct capture_result *result = g_hash_table_lookup(results, plan->order->name);

	if (plan->triggered)
		return triggered_describe(plan, tally_request_base_url(request), with_hosts);
	/*
	 * A capture that stopped with no data gives up its name, and a later one may have taken it.
	 */
	if (result && result->began_ns > (plan->stopped_ns ?: plan->deadline_ns))
		result = NULL;
	return reports_describe(fleet->reports, plan, result, tally_request_base_url(request),
				with_hosts, error);
}

static bool reply_plan(TallyRequest *request, const Fleet *fleet, const Plan *plan, unsigned status,
		       GError **error)
{
	g_autoptr(GHashTable) results = results_read(fleet->store, &plan, 1, error);
	json_t *capture = results ? describe(request, fleet, plan, results, true, error) : NULL;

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

/* How many hosts a capture would run on, if it were started now. */
static bool preview_capture(TallyRequest *request, void *context, GError **error)
{
	const Fleet *fleet = context;
	const char *match = tally_request_parameter(request, "match");
	const char *fraction = tally_request_parameter(request, "fraction");
	g_autoptr(json_t) body = json_pack("{so so}", "match", tally_json_text(match), "fraction",
					   tally_json_text(fraction));
	g_autoptr(Plan) plan = plan_new(body, tally_unix_ns(), error);
	g_autoptr(GHashTable) hosts =
		plan ? candidates_find(fleet->store, fleet->polls, plan, error) : NULL;

	if (!hosts)
		return false;

	json_int_t matching = g_hash_table_size(hosts);
	plan_draw(plan, hosts);
	tally_reply_json(request, 200,
			 json_pack("{sI sI}", "matching", matching, "drawn",
				   (json_int_t)g_hash_table_size(hosts)));
	return true;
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
	if (plan->triggered)
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"a host started this capture by itself, and it ends by itself\n"
			"  to end it sooner, use DELETE /v1/captures/ID on that host's agent");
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

	g_autoptr(GPtrArray) all =
		plan_load_latest(fleet->store, tally_request_parameter(request, "before"), error);
	if (!all)
		return false;

	const Plan *const *plans = (const Plan *const *)all->pdata;
	size_t n_listed = MIN(all->len, limit);
	g_autoptr(GHashTable) results = results_read(fleet->store, plans, n_listed, error);
	if (!results)
		return false;
	for (size_t i = 0; i < n_listed; i++) {
		json_t *capture = describe(request, fleet, plans[i], results, false, error);

		if (!capture)
			return false;
		json_array_append_new(captures, capture);
	}
	tally_reply_json(request, 200,
			 json_pack("{sO ss*}", "captures", captures, "next",
				   n_listed < all->len ? plans[n_listed - 1]->id : NULL));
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
	{ "GET", "/v1/captures", ACCESS_READ, POOL_QUERY, "limit,before", 0, list_captures },
	{ "GET", "/v1/captures/preview", ACCESS_READ, POOL_QUERY, "match,fraction", 0,
	  preview_capture },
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
