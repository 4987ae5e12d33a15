/* The table of routes, and the handlers that are only a few lines. */
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/query/answer.h"
#include "collector/query/hosts.h"
#include "collector/query/ratios.h"
#include "collector/query/values.h"
#include "tally/base/embed.h"
#include "tally/profile/profile.h"

#define USUAL_HOSTS 20000
#define USUAL_VALUES 1000

/* The AUDIT object itself, with the fields of every answer inside it. */
static bool get_audit(TallyRequest *request, void *api, GError **error)
{
	g_auto(Asked) asked = { 0 };
	json_t *answer, *whole;

	if (!asked_survey(&asked, request, api, ASK_EVENTS, error))
		return false;
	answer = answer_new(asked.survey, survey_is_empty(asked.survey), error);
	if (!answer)
		return false;
	whole = json_incref(json_object_get(answer, "audit"));
	json_object_del(answer, "audit");
	json_object_update_new(whole, answer);
	return reply_answer(request, whole);
}

static bool get_ratios(TallyRequest *request, void *api, GError **error)
{
	size_t limit = TALLY_DEFAULT_ROWS;
	g_auto(Asked) asked = { 0 };

	return parameter_count(request, "limit", MAX_ROWS, &limit, error) &&
	       asked_select(&asked, request, api, ASK_ONE_EVENT, error) &&
	       reply_answer(request, ratios_answer(asked.selection, limit, error));
}

static bool get_hosts(TallyRequest *request, void *api, GError **error)
{
	static const char *const truths[] = { "false", "true", NULL };
	size_t limit = USUAL_HOSTS;
	g_auto(Asked) asked = { 0 };
	int retired = false;

	return parameter_count(request, "limit", MAX_ROWS, &limit, error) &&
	       parameter_choice(request, "retired", truths, &retired, error) &&
	       asked_survey(&asked, request, api, ASK_ALL_CAPTURES, error) &&
	       reply_answer(request, hosts_answer(asked.survey, limit, retired, error));
}

static bool delete_host(TallyRequest *request, void *api, GError **error)
{
	g_auto(Asked) asked = { 0 };

	return asked_select(&asked, request, api, ASK_ALL_CAPTURES, error) &&
	       reply_answer(request,
			    hosts_retire(asked.selection, tally_request_id(request), error));
}

static bool get_labels(TallyRequest *request, void *api, GError **error)
{
	const char *label = tally_request_parameter(request, "label");
	const char *contains = tally_request_parameter(request, "contains");
	size_t limit = USUAL_VALUES;
	g_auto(Asked) asked = { 0 };

	return parameter_count(request, "limit", MAX_ROWS, &limit, error) &&
	       (!label || parameter_check_label("label", label, error)) &&
	       asked_survey(&asked, request, api, ASK_ONE_EVENT, error) &&
	       reply_answer(request, values_answer(asked.survey, label, contains, limit, error));
}

static bool get_missing_symbols(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(json_t) missing = NULL;
	size_t limit = TALLY_DEFAULT_ROWS;
	g_auto(Asked) asked = { 0 };
	json_t *answer;

	if (!parameter_count(request, "limit", MAX_ROWS, &limit, error) ||
	    !asked_survey(&asked, request, api, ASK_ONE_EVENT, error))
		return false;
	missing = symbols_missing(asked.selection->archive->symbols, &asked.selection->query, limit,
				  error);
	answer = missing ? answer_new(asked.survey, survey_is_empty(asked.survey), error) : NULL;
	if (answer)
		json_object_update(answer, missing);
	return reply_answer(request, answer);
}

#define RANGE "from,to,match,capture"
#define SELECTION "event," RANGE
#define PROFILE SELECTION ",format,value,detail,view,function,max_nodes,limit"
#define QUERY(path, parameters, handler)                                                           \
	{                                                                                          \
		"GET", path, ACCESS_READ, LANE_QUERY, parameters, 0, handler                       \
	}

TALLY_EMBED(own_openapi, "collector/api/v1/openapi.json");

static bool get_openapi(TallyRequest *request, void *context, GError **error)
{
	return tally_reply_openapi(request, own_openapi, TALLY_EMBEDDED_BYTES(own_openapi), error);
}

static const struct tally_route routes[] = {
	{ "GET", "/openapi.json", ACCESS_PUBLIC, LANE_QUICK, NULL, 0, get_openapi },
	QUERY("/v1/profile", PROFILE ",seconds", get_profile),
	QUERY("/v1/function", SELECTION ",function,value,detail,limit", get_function),
	QUERY("/v1/diff", PROFILE ",base_from,base_to,base_match,base_capture", get_diff),
	QUERY("/v1/timeline", SELECTION ",step,by,function,value,limit", get_timeline),
	QUERY("/v1/ratios", SELECTION ",limit", get_ratios),
	QUERY("/v1/counters", "event*," RANGE ",step,by,limit,format", get_counters),
	QUERY("/v1/audit", "event*," RANGE, get_audit),
	QUERY("/v1/hosts", SELECTION ",limit,retired", get_hosts),
	QUERY("/v1/labels", SELECTION ",label,contains,limit", get_labels),
	QUERY("/v1/symbols/missing", SELECTION ",limit", get_missing_symbols),
	{ "DELETE", "/v1/hosts/{id}", ACCESS_ADMIN, LANE_QUERY, NULL, 0, delete_host },
	{ "POST", "/v1/import", ACCESS_INGEST, LANE_SLOW, "format,host,event,time,capture",
	  MAX_IMPORT_BYTES, post_import },
};

void api_add_routes(struct api *api, TallyServer *server)
{
	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), api);
}

void api_metrics(const struct api *api, GString *out)
{
	g_autoptr(Selection) selection =
		selection_new(&api->archive, &(struct selection_text){ 0 }, tally_unix_ns(), NULL);

	if (selection)
		hosts_metrics(selection, out);
}
