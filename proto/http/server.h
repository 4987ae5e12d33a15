/* The server, as its own files see it. */
#pragma once

#include <microhttpd.h>

#include "proto/http/auth.h"
#include "proto/http/tls.h"

/* Bounds a request's first line and headers. */
#define MAX_HEADER_BYTES (24 * KIB)
/*
 * Connections past the limit that are still accepted, to show a token or to be told of the limit.
 */
#define SPARE_CONNECTIONS 64

struct TallyServer {
	struct tally_server_options options; /* the numbers only */
	GArray *routes;			     /* of struct route */
	struct auth auth;
	struct outbox *outbox;
	GThreadPool *pools[TALLY_POOLS];
	Tls *tls; /* NULL for plain HTTP */
	int listen_fd;
	char *url;
	struct MHD_Daemon *daemon;
	GThread *thread;

	GMutex pools_lock;     /* held to push, so that a stop knows when the last push is over */
	int refusing, closing; /* the two stages of a stop; atomic */

	/* Written by the I/O thread alone. */
	GQueue connections;
	/* Each that is not being closed is in one of these, oldest first. */
	GQueue anonymous, identified;
	size_t buffered_bytes;
	unsigned n_requests;
	uint64_t n_connections, unrouted, slow_clients, over_limit,
		displaced; /* atomic, for metrics */
};

/* libmicrohttpd's callbacks, and the I/O thread's other work on connections. */
void connection_changed(void *data, struct MHD_Connection *handle, void **context,
			enum MHD_ConnectionNotificationCode code);
void *connection_began_request(void *server, const char *uri, struct MHD_Connection *handle);
enum MHD_Result connection_access(void *server, struct MHD_Connection *handle, const char *path,
				  const char *method, const char *version, const char *data,
				  size_t *size, void **context);
void connection_ended_request(void *data, struct MHD_Connection *handle, void **context,
			      enum MHD_RequestTerminationCode code);
/* Sends the reply that a handler has given. */
void connection_deliver(TallyRequest *request);
/* Closes those that are too slow, and in a stop answers those that still wait. */
void connection_sweep(TallyServer *server);
