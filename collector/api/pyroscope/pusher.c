#include "collector/api/pyroscope/pusher.h"

#include "collector/api/pyroscope/ingest_call.h"
#include "collector/api/pyroscope/push_call.h"
#include "tally/http/connect.h"

#define PARAMETERS "name,from,until,format,sampleRate,spyName,units,aggregationType"

static bool read_ingest(Push *push, const TallyRequest *request, GError **error)
{
	g_autoptr(GBytes) body = tally_request_inflate(request, error);
	struct ingest_call call = {
		tally_request_parameter(request, "name"),
		tally_request_parameter(request, "from"),
		tally_request_parameter(request, "until"),
		tally_request_parameter(request, "format"),
		tally_request_parameter(request, "sampleRate"),
		tally_request_parameter(request, "units"),
		tally_request_parameter(request, "aggregationType"),
		tally_request_header(request, "content-type"),
		body,
		tally_request_unix_ns(request),
	};

	return body && ingest_call_read(push, &call, error);
}

static bool post_ingest(TallyRequest *request, void *ingest, GError **error)
{
	if (!ingest_push(ingest, request, PUSH_SDK_CAPTURE, read_ingest, NULL, error))
		return false;
	tally_reply(request, 200, "text/plain; charset=utf-8", NULL);
	return true;
}

static bool read_push(Push *push, const TallyRequest *request, GError **error)
{
	g_autoptr(TallyArena) arena = tally_arena_new(2 * PUSH_MAX_BYTES);
	const Push__Request *call =
		tally_connect_read(request, &push__request__descriptor, arena, error);

	return call && push_call_read(push, call, error);
}

static bool post_push(TallyRequest *request, void *ingest, GError **error)
{
	Push__Response response = PUSH__RESPONSE__INIT;

	return ingest_push(ingest, request, PUSH_SDK_CAPTURE, read_push, NULL, error) &&
	       tally_connect_reply(request, &response.base, KIB, error);
}

void pusher_add_routes(Ingest *ingest, TallyServer *server)
{
	static const struct tally_route routes[] = {
		{ "POST", "/ingest", ACCESS_INGEST, POOL_PUSH, PARAMETERS, PUSH_MAX_BYTES,
		  post_ingest },
		{ "POST", "/pyroscope/ingest", ACCESS_INGEST, POOL_PUSH, PARAMETERS, PUSH_MAX_BYTES,
		  post_ingest },
		TALLY_CONNECT_ROUTE("/push.v1.PusherService/Push", ACCESS_INGEST, POOL_PUSH,
				    PUSH_MAX_BYTES, post_push),
	};

	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), ingest);
}
