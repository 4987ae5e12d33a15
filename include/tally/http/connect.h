/* Unary calls of the Connect protocol, in protobuf and in JSON. */
#pragma once

#include "tally/base/message.h"
#include "tally/http/http.h"

/* A row of a route table. `path` is "/PACKAGE.SERVICE/METHOD". */
#define TALLY_CONNECT_ROUTE(path, access, pool, max_body_bytes, handler)                           \
	{                                                                                          \
		"POST", path, access, pool, NULL, max_body_bytes, handler,                         \
			.write_error = tally_connect_write_error                                   \
	}

/* The call's message, made in `arena`. The route's limit holds for the inflated body too. */
void *tally_connect_read(const TallyRequest *request, const ProtobufCMessageDescriptor *type,
			 TallyArena *arena, GError **error);
/*
 * Replies in the request's encoding. Clients refuse a `string` that is not UTF-8. It fails without
 * a reply, with MEMORY_LIMIT, if the body would be larger than `max_bytes`.
 */
bool tally_connect_reply(TallyRequest *request, const ProtobufCMessage *message, size_t max_bytes,
			 GError **error);
void tally_connect_write_error(const TallyRequest *request, const GError *error,
			       struct tally_error_reply *reply);
/* The number that gRPC and google.rpc.Status give to the error's Connect code. */
int tally_rpc_code(const GError *error);
