#include "collector/api/otlp/otlp.h"

#include "collector/api/otlp/export_call.h"
#include "tally/base/text.h"
#include "tally/http/connect.h"
#include "tally/profile/otlp.h"

#define PROTOBUF_TYPE "application/x-protobuf"
#define JSON_TYPE "application/json"
#define DEVELOPMENT_VERSION "1"

static bool is_json(const TallyRequest *request)
{
	return tally_request_has_type(request, JSON_TYPE);
}

static bool has_known_type(const TallyRequest *request)
{
	return is_json(request) || tally_request_has_type(request, PROTOBUF_TYPE);
}

/* A reply has the request's encoding. One of neither is answered so that a person can read it. */
static const char *reply_type(const TallyRequest *request)
{
	return tally_request_has_type(request, PROTOBUF_TYPE) ? PROTOBUF_TYPE : JSON_TYPE;
}

static GBytes *encode(const TallyRequest *request, const ProtobufCMessage *message)
{
	return tally_request_has_type(request, PROTOBUF_TYPE)
		       ? tally_message_pack(message, SIZE_MAX)
		       : tally_message_to_json(message, NULL, SIZE_MAX);
}

static void write_error(const TallyRequest *request, const GError *error,
			struct tally_error_reply *reply)
{
	g_autofree char *message = tally_text_utf8(error->message);
	Otlp__Status status = OTLP__STATUS__INIT;

	status.code = tally_rpc_code(error);
	status.message = message;
	if (tally_error_cause(error) == TALLY_ERROR_UNSUPPORTED)
		reply->status = 415;
	reply->content_type = reply_type(request);
	reply->body = encode(request, &status.base);
}

static bool read_request(Push *push, const TallyRequest *request, GError **error)
{
	const char *version = tally_request_header(request, "otlp-profiles-development-version");
	g_autoptr(GBytes) body = NULL;

	if (!has_known_type(request))
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "this route takes OTLP over HTTP, and not gRPC\n"
				  "  send Content-Type: " PROTOBUF_TYPE " or " JSON_TYPE);
	if (version && !g_str_equal(version, DEVELOPMENT_VERSION))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "OTLP-Profiles-Development-Version must be " DEVELOPMENT_VERSION
				  ", not '%.20s'\n  " TALLY_OTLP_VERSION,
				  version);
	body = tally_request_inflate(request, error);
	return body && export_call_read(push, body, is_json(request), error);
}

static bool post_profiles(TallyRequest *request, void *ingest, GError **error)
{
	Otlp__PartialSuccess partial = OTLP__PARTIAL_SUCCESS__INIT;
	Otlp__Response response = OTLP__RESPONSE__INIT;
	struct ingest_rejections rejections = { 0 };
	g_autofree char *reason = NULL;

	if (!ingest_push(ingest, request, PUSH_OTLP_CAPTURE, read_request, &rejections, error))
		return false;
	if (rejections.count) {
		partial.rejected_profiles = (int64_t)rejections.count;
		partial.error_message = reason = tally_text_utf8(rejections.reason);
		response.partial_success = &partial;
	}
	g_free(rejections.reason);
	tally_reply(request, 200, reply_type(request), encode(request, &response.base));
	return true;
}

void otlp_add_routes(Ingest *ingest, TallyServer *server)
{
	static const struct tally_route routes[] = {
		{ "POST", "/v1development/profiles", ACCESS_INGEST, POOL_PUSH, NULL, PUSH_MAX_BYTES,
		  post_profiles, .write_error = write_error },
	};

	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), ingest);
}
