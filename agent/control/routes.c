#include "agent/control/routes.h"

#include "agent/perf/catalogue.h"
#include "tally/base/embed.h"
#include "tally/http/metrics.h"

#define MAX_CONNECTIONS 64
/* A one-shot profile holds its worker, so there is one more than max-captures can ever be. */
#define PROFILE_WORKERS (SETTINGS_MAX_ON_DEMAND + 1)
#define PROFILE_SECONDS "10"
#define CALLER_CHECK_NS (500 * NS_PER_MS)

static bool get_metrics(TallyRequest *request, void *context, GError **error)
{
	GString *out = g_string_new(NULL);

	status_metrics(context, out);
	tally_reply(request, 200, TALLY_METRICS_TYPE, g_string_free_to_bytes(out));
	return true;
}

static bool get_status(TallyRequest *request, void *context, GError **error)
{
	tally_reply_json(request, 200, status_json(context));
	return true;
}

static bool get_events(TallyRequest *request, void *context, GError **error)
{
	json_t *events = catalogue_json(tally_request_parameter(request, "pattern"));

	tally_reply_json(request, 200,
			 json_pack("{so so}", "events", events, "notes", catalogue_notes_json()));
	return true;
}

static bool list_captures(TallyRequest *request, void *context, GError **error)
{
	const struct agent *agent = context;
	g_autoptr(GPtrArray) jobs = roster_jobs(agent->roster);
	json_t *captures = json_array();

	for (unsigned i = jobs->len; i-- > 0;)
		json_array_append_new(captures, job_json(jobs->pdata[i], false));
	tally_reply_json(request, 200, json_pack("{so}", "captures", captures));
	return true;
}

static bool start_capture(TallyRequest *request, void *context, GError **error)
{
	const struct agent *agent = context;
	g_autoptr(json_t) body = tally_request_json(request, error);
	g_autoptr(TallyOrder) order = body ? tally_order_from_json(body, error) : NULL;
	g_autoptr(Job) job =
		order ? roster_admit(agent->roster, JOB_LOCAL, NULL, order, error) : NULL;

	if (!job)
		return false;

	g_autofree char *location = g_strconcat("/v1/captures/", job_id(job), NULL);
	tally_reply_location(request, location);
	tally_reply_json(request, 201, job_json(job, true));
	return true;
}

static bool get_capture(TallyRequest *request, void *context, GError **error)
{
	const struct agent *agent = context;
	g_autoptr(Job) job = roster_find(agent->roster, tally_request_id(request), error);

	if (job)
		tally_reply_json(request, 200, job_json(job, true));
	return job != NULL;
}

static bool stop_capture(TallyRequest *request, void *context, GError **error)
{
	const struct agent *agent = context;
	g_autoptr(Job) job = roster_find(agent->roster, tally_request_id(request), error);

	if (!job)
		return false;
	if (job_origin(job) == JOB_ALWAYS_ON)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "'%s' is always on\n  turn it off in the config, and send SIGHUP",
				  job_id(job));
	job_stop(job, job_origin(job) == JOB_FLEET ? "it was stopped on the host" : NULL);
	tally_reply_json(request, 200, job_json(job, true));
	return true;
}

static TallyOrder *order_of_query(const TallyRequest *request, GError **error)
{
	static const char *const fields[][2] = {
		{ "seconds", "duration" },
		{ "event", "events" },
		{ "pid", "pid" },
		{ "cpus", "cpus" },
		{ "cgroup", "cgroup" },
		{ "period", "period" },
		{ "match", "include" },
		{ "call_graph", "call_graph" },
		{ "frequency", "frequency" },
	};
	g_autoptr(TallyOrder) order = tally_order_new();

	tally_order_set(order, "duration", PROFILE_SECONDS, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		const char *value = tally_request_parameter(request, fields[i][0]);

		if (value && !tally_order_set(order, fields[i][1], value, error))
			return NULL;
	}
	return g_steal_pointer(&order);
}

static bool get_profile(TallyRequest *request, void *context, GError **error)
{
	const struct agent *agent = context;
	const struct tally_format *format =
		tally_format_find(tally_request_parameter(request, "format") ?: "json", error);
	enum tally_value value = VALUE_WEIGHT;

	if (!format || !tally_value_parse(tally_request_parameter(request, "value"), &value, error))
		return false;

	g_autoptr(TallyOrder) order = order_of_query(request, error);
	if (!order)
		return false;
	order->located = format->located;

	g_autoptr(Job) job = roster_admit(agent->roster, JOB_ONE_SHOT, NULL, order, error);
	if (!job)
		return false;
	/*
	 * A profile that nobody waits for would go on costing the host, and hold a capture's place.
	 */
	while (!job_wait(job, CALLER_CHECK_NS))
		if (tally_request_client_disconnected(request))
			job_stop(job, NULL);

	GBytes *body = job_render(job, format, value, error);
	if (body)
		tally_reply(request, 200, format->content_type, body);
	return body != NULL;
}

TALLY_EMBED(own_openapi, "agent/control/openapi.json");

static bool get_openapi(TallyRequest *request, void *context, GError **error)
{
	return tally_reply_openapi(request, own_openapi, TALLY_EMBEDDED_BYTES(own_openapi), error);
}

static const struct tally_route routes[] = {
	{ "GET", "/openapi.json", ACCESS_PUBLIC, POOL_QUICK, NULL, 0, get_openapi },
	{ "GET", "/healthz", ACCESS_PUBLIC, POOL_QUICK, NULL, 0, tally_get_health },
	{ "GET", "/metrics", ACCESS_READ, POOL_QUERY, NULL, 0, get_metrics },
	{ "GET", "/v1/status", ACCESS_READ, POOL_QUERY, NULL, 0, get_status },
	{ "GET", "/v1/events", ACCESS_ADMIN, POOL_SLOW, "pattern", 0, get_events },
	{ "GET", "/v1/captures", ACCESS_ADMIN, POOL_INGEST, NULL, 0, list_captures },
	{ "POST", "/v1/captures", ACCESS_ADMIN, POOL_INGEST, NULL, TALLY_MAX_ORDER_BYTES,
	  start_capture },
	{ "GET", "/v1/captures/{id}", ACCESS_ADMIN, POOL_INGEST, NULL, 0, get_capture },
	{ "DELETE", "/v1/captures/{id}", ACCESS_ADMIN, POOL_INGEST, NULL, 0, stop_capture },
	{ "GET", "/v1/profile", ACCESS_ADMIN, POOL_SLOW,
	  "seconds,event,pid,cpus,cgroup,period,frequency,match,call_graph,format,value", 0,
	  get_profile, .is_action = true },
};

bool routes_open(struct agent *agent, const Settings *settings, GError **error)
{
	g_autofree char *made = g_build_filename(settings->state, "token", NULL);
	const struct tally_server_options options = {
		.listen = settings->listen,
		.token_files = { [ACCESS_READ] = settings->read_token_file,
				 [ACCESS_ADMIN] = settings->token_file },
		.made_token_files[ACCESS_ADMIN] = made,
		/* What can be read is the agent's health and totals, with no stack or process. */
		.tokenless = settings->read_token_file ? TOKENLESS_NOBODY : TOKENLESS_ANY_USER,
		.plain_http = settings->plain_http,
		.tls_cert_file = settings->tls_cert,
		.tls_key_file = settings->tls_key,
		.max_connections = MAX_CONNECTIONS,
		.workers[POOL_SLOW] = PROFILE_WORKERS,
		.max_buffered_bytes = MAX_CONNECTIONS * TALLY_MAX_ORDER_BYTES,
	};

	agent->server = tally_server_new(&options, error);
	if (!agent->server)
		return false;
	tally_server_add_routes(agent->server, routes, G_N_ELEMENTS(routes), agent);
	return true;
}
