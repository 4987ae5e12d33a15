/* The table of routes, and the handlers that query nothing. */
#include "collector/api/pyroscope/pyroscope.h"

#include "collector/api/pyroscope/call.h"
#include "collector/api/pyroscope/handlers.h"

#define MAX_BODY_BYTES (256 * KIB)
#define QUERIER(method, pool, handler)                                                             \
	TALLY_CONNECT_ROUTE("/querier.v1.QuerierService/" method, ACCESS_READ, pool,               \
			    MAX_BODY_BYTES, handler)

/* With no settings, Profiles Drilldown uses its defaults. */
static bool call_get_settings(TallyRequest *request, void *context, GError **error)
{
	g_auto(Call) call = call_begin(request, context);
	const Querier__Empty *empty = call_read(&call, &querier__empty__descriptor, error);

	return empty && call_reply(&call, &(Querier__Empty)QUERIER__EMPTY__INIT, NULL, error);
}

static bool call_unknown(TallyRequest *request, void *context, GError **error)
{
	return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
			  "Tally does not have the method %.60s\n"
			  "  it keeps neither spans nor single profiles, so query without them",
			  tally_request_id(request));
}

const struct tally_route pyroscope_routes[] = {
	QUERIER("GetProfileStats", POOL_QUERY, call_profile_stats),
	QUERIER("ProfileTypes", POOL_QUERY, call_profile_types),
	QUERIER("LabelNames", POOL_QUERY, call_label_names),
	QUERIER("LabelValues", POOL_QUERY, call_label_values),
	QUERIER("Series", POOL_QUERY, call_series),
	QUERIER("SelectSeries", POOL_QUERY, call_select_series),
	QUERIER("SelectMergeStacktraces", POOL_QUERY, call_select_stacktraces),
	QUERIER("SelectMergeProfile", POOL_QUERY, call_select_profile),
	QUERIER("Diff", POOL_QUERY, call_diff),
	QUERIER("{id}", POOL_QUICK, call_unknown),
	TALLY_CONNECT_ROUTE("/settings.v1.SettingsService/Get", ACCESS_READ, POOL_QUICK,
			    MAX_BODY_BYTES, call_get_settings),
	{ "GET", "/pyroscope/render", ACCESS_READ, POOL_QUERY,
	  "query,from,until,format,max-nodes,maxNodes", 0, get_render },
	{ "GET", "/pyroscope/render-diff", ACCESS_READ, POOL_QUERY,
	  "leftQuery,leftFrom,leftUntil,rightQuery,rightFrom,rightUntil,format,max-nodes,maxNodes",
	  0, get_render_diff },
};

const size_t pyroscope_n_routes = G_N_ELEMENTS(pyroscope_routes);
