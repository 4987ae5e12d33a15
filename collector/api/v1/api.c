/* The table of routes, and the handlers that are only a few lines. */
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_answer.h"
#include "collector/query/label_list.h"
#include "tally/base/embed.h"
#include "tally/profile/import.h"

#define DEFAULT_VALUES 1000

/* Replies with the AUDIT object itself, and the fields of every answer inside it. */
static bool get_audit(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection =
		parameter_selection(request, api, SELECT_MANY_EVENTS, error);
	g_auto(Answer) answer = { 0 };
	json_t *fields, *audit;

	if (!selection || !answer_query(&answer, selection, error))
		return false;
	reply_begin(&answer);
	fields = answer_json(&answer);
	audit = json_incref(json_object_get(fields, "audit"));
	json_object_del(fields, "audit");
	json_object_update_new(audit, fields);
	return reply_json(request, &answer, audit);
}

static json_t *labels_json(const LabelList *labels)
{
	json_t *object = answer_json(&labels->answer);

	json_object_set_new(object, "labels", texts_json(labels->names));
	json_object_set_new(object, "sample_labels", texts_json(labels->sample_names));
	if (labels->values) {
		json_object_set_new(object, "values", texts_json(labels->values));
		json_object_set_new(object, "truncated", json_boolean(labels->truncated));
	}
	return object;
}

static bool get_labels(TallyRequest *request, void *api, GError **error)
{
	struct label_options options = { tally_request_parameter(request, "label"),
					 tally_request_parameter(request, "contains"),
					 DEFAULT_VALUES };
	g_autoptr(Selection) selection = NULL;
	g_auto(LabelList) labels = { 0 };

	if (!parameter_count(request, "limit", MAX_ROWS, &options.limit, error) ||
	    (options.label && !parameter_check_label("label", options.label, error)))
		return false;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	return selection && label_list_query(&labels, selection, &options, error) &&
	       reply_begin(&labels.answer) &&
	       reply_json(request, &labels.answer, labels_json(&labels));
}

static bool get_missing_symbols(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection = NULL;
	g_auto(Answer) answer = { 0 };
	size_t limit = TALLY_DEFAULT_ROWS;
	json_t *missing, *object;

	if (!parameter_count(request, "limit", MAX_ROWS, &limit, error))
		return false;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	if (!selection || !answer_query(&answer, selection, error))
		return false;
	missing = symbols_missing(selection->context->symbols, &selection->query, limit, error);
	if (!missing)
		return false;
	reply_begin(&answer);
	object = answer_json(&answer);
	json_object_update_new(object, missing);
	return reply_json(request, &answer, object);
}

#define RANGE "from,to,match,capture,imports"
#define SELECTION "event," RANGE
#define LENS ",group,focus,ignore"
#define PROFILE                                                                                    \
	SELECTION ",format,value,detail,frames,view,function,max_nodes,limit,exact,sort" LENS
#define QUERY(path, parameters, handler)                                                           \
	{                                                                                          \
		"GET", path, ACCESS_READ, POOL_QUERY, parameters, 0, handler                       \
	}

TALLY_EMBED(own_openapi, "collector/api/v1/openapi.json");

static bool get_openapi(TallyRequest *request, void *context, GError **error)
{
	return tally_reply_openapi(request, own_openapi, TALLY_EMBEDDED_BYTES(own_openapi), error);
}

static const struct tally_route routes[] = {
	{ "GET", "/openapi.json", ACCESS_PUBLIC, POOL_QUICK, NULL, 0, get_openapi },
	QUERY("/v1/profile", PROFILE ",trim,seconds,by", get_profile),
	QUERY("/v1/function", SELECTION ",function,value,detail,frames,limit" LENS, get_function),
	QUERY("/v1/lines", SELECTION ",function,value,detail,frames,limit,focus,ignore", get_lines),
	QUERY("/v1/diff", PROFILE ",base_from,base_to,base_match,base_capture,basis,per", get_diff),
	QUERY("/v1/regressions", SELECTION ",by,limit", get_regressions),
	QUERY("/v1/timeline", SELECTION ",step,by,function,frames,value,limit,sort,format" LENS,
	      get_timeline),
	QUERY("/v1/ratios", SELECTION ",limit", get_ratios),
	QUERY("/v1/counters", "event*," RANGE ",step,by,limit,rank,format,per", get_counters),
	QUERY("/v1/audit", "event*," RANGE, get_audit),
	QUERY("/v1/hosts", "event*," RANGE ",limit,retired", get_hosts),
	QUERY("/v1/labels", SELECTION ",label,contains,limit", get_labels),
	QUERY("/v1/symbols/missing", SELECTION ",limit", get_missing_symbols),
	QUERY("/v1/annotations", SELECTION, get_annotations),
	{ "POST", "/v1/annotations", ACCESS_INGEST, POOL_QUERY, NULL, 16 * KIB, post_annotation },
	{ "DELETE", "/v1/annotations/{id}", ACCESS_ADMIN, POOL_QUERY, NULL, 0, delete_annotation },
	{ "GET", "/v1/export", ACCESS_READ, POOL_STREAM, "event*," RANGE, 0, get_export },
	{ "GET", "/v1/opened", ACCESS_READ, POOL_QUICK, NULL, 0, get_opened },
	{ "DELETE", "/v1/hosts/{id}", ACCESS_ADMIN, POOL_QUERY, NULL, 0, delete_host },
	{ "DELETE", "/v1/data", ACCESS_ADMIN, POOL_SLOW, "match,capture,from,to,dry_run", 0,
	  delete_data },
	{ "POST", "/v1/import", ACCESS_INGEST, POOL_SLOW, "format,host,event,time,capture,label*",
	  TALLY_MAX_IMPORT_BYTES, post_import },
};

void api_add_routes(struct api *api, TallyServer *server)
{
	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), api);
}
