#include "tally/http/connect.h"

#include "proto/http/request.h"

#define PROTOBUF_TYPE "application/proto"
#define JSON_TYPE "application/json"

struct code {
	const char *name;
	int number;
	unsigned status;
};

/* Senders repeat a call that gets resource_exhausted, so a body that is too large is invalid. */
static struct code code_of(const GError *error)
{
	switch (tally_error_cause(error)) {
	case TALLY_ERROR_INVALID:
	case TALLY_ERROR_UNKNOWN_FIELD:
	case TALLY_ERROR_TOO_LARGE:
		return (struct code){ "invalid_argument", 3, 400 };
	case TALLY_ERROR_TIMEOUT:
		return (struct code){ "deadline_exceeded", 4, 504 };
	case TALLY_ERROR_NOT_FOUND:
		return (struct code){ "not_found", 5, 404 };
	case TALLY_ERROR_CONFLICT:
		return (struct code){ "already_exists", 6, 409 };
	case TALLY_ERROR_DENIED:
		return (struct code){ "permission_denied", 7, 403 };
	case TALLY_ERROR_OVERLOADED:
	case TALLY_ERROR_MEMORY_LIMIT:
		return (struct code){ "resource_exhausted", 8, 429 };
	case TALLY_ERROR_EXPIRED:
		return (struct code){ "out_of_range", 11, 400 };
	case TALLY_ERROR_NEWER_FORMAT:
	case TALLY_ERROR_UNSUPPORTED:
	case TALLY_ERROR_WRONG_METHOD:
		return (struct code){ "unimplemented", 12, 501 };
	case TALLY_ERROR_NO_SPACE:
	case TALLY_ERROR_UNAVAILABLE:
		return (struct code){ "unavailable", 14, 503 };
	case TALLY_ERROR_DAMAGED:
		return (struct code){ "data_loss", 15, 500 };
	case TALLY_ERROR_UNAUTHENTICATED:
		return (struct code){ "unauthenticated", 16, 401 };
	case TALLY_ERROR_FAILED:
		break;
	}
	return (struct code){ "internal", 13, 500 };
}

int tally_rpc_code(const GError *error)
{
	return code_of(error).number;
}

static bool has_known_type(const TallyRequest *request)
{
	return tally_request_has_type(request, PROTOBUF_TYPE) ||
	       tally_request_has_type(request, JSON_TYPE);
}

void tally_connect_write_error(const TallyRequest *request, const GError *error,
			       struct tally_error_reply *reply)
{
	struct code code = code_of(error);
	bool is_of_type =
		tally_error_cause(error) == TALLY_ERROR_UNSUPPORTED && !has_known_type(request);

	reply->status = is_of_type ? 415 : code.status;
	reply->body = request_json_body(json_pack("{s:s,s:o}", "code", code.name, "message",
						  tally_json_text(error->message)));
}

void *tally_connect_read(const TallyRequest *request, const ProtobufCMessageDescriptor *type,
			 TallyArena *arena, GError **error)
{
	const char *version = tally_request_header(request, "connect-protocol-version");
	g_autoptr(GBytes) body = NULL;

	if (!has_known_type(request))
		tally_error_set(error, TALLY_ERROR_UNSUPPORTED,
				"this route takes Connect's unary calls, and not gRPC\n"
				"  send Content-Type: " PROTOBUF_TYPE " or " JSON_TYPE);
	else if (version && !g_str_equal(version, "1"))
		tally_error_set(error, TALLY_ERROR_INVALID,
				"Connect-Protocol-Version must be 1, not '%.20s'", version);
	else
		body = tally_request_inflate(request, error);
	if (!body)
		return NULL;
	return tally_request_has_type(request, JSON_TYPE)
		       ? tally_message_from_json(type, body, NULL, arena, error)
		       : tally_message_unpack(type, body, arena, error);
}

bool tally_connect_reply(TallyRequest *request, const ProtobufCMessage *message, size_t max_bytes,
			 GError **error)
{
	bool is_json = tally_request_has_type(request, JSON_TYPE);
	GBytes *body = is_json ? tally_message_to_json(message, NULL, max_bytes)
			       : tally_message_pack(message, max_bytes);

	if (!body)
		return tally_fail(error, TALLY_ERROR_MEMORY_LIMIT,
				  "the answer would be larger than %zu MiB\n  ask for less",
				  max_bytes / MIB);
	tally_reply_compressed(request, is_json ? JSON_TYPE : PROTOBUF_TYPE, body);
	return true;
}
