/*
 * One connection's way through its requests, all on the I/O thread.
 *
 * libmicrohttpd's timeout counts only silence, which a trickle defeats, so each stage has a
 * deadline here. It can send a reply only before or after a body, and the first way resets clients
 * that are still sending, so a refused body is read and thrown away where that is cheap.
 *
 * A connection is anonymous until a request on it shows a valid token. When connections run out,
 * the oldest anonymous one is closed, so only clients with a token can keep others out.
 */
#include <string.h>
#include <sys/socket.h>

#include "proto/http/proxy.h"
#include "proto/http/router.h"
#include "proto/http/server.h"
#include "proto/http/stream.h"
#include "tally/base/version.h"

#define HEADER_NS (10 * NS_PER_S)
#define IDLE_NS (75 * NS_PER_S)
#define TRANSFER_GRACE_NS (10 * NS_PER_S)
#define MIN_BYTES_PER_S (8 * KIB)
#define STREAM_STALL_NS (120 * NS_PER_S)
#define STREAM_BLOCK_BYTES (64 * KIB)
#define MAX_DISCARDED_BYTES (128 * MIB)
#define RETRY_AFTER_S "2"
/* Larger bodies leave a quarter of the buffers free, so that a few cannot keep all agents out. */
#define SMALL_BODY_BYTES (2 * MIB)

enum stage { IDLE, HEADERS, BODY, HANDLING, REPLYING };

static const size_t max_queued[TALLY_POOLS] = {
	[POOL_QUICK] = 16384, [POOL_INGEST] = 2048, [POOL_PUSH] = 2048,
	[POOL_QUERY] = 128,   [POOL_SLOW] = 16,	    [POOL_STREAM] = 4,
};

struct connection {
	GList link, standing_link;
	GQueue *standing; /* the server's anonymous or identified ones; NULL once it is being closed
			   */
	TallyServer *server;
	struct MHD_Connection *handle;
	TallyRequest *request;
	size_t url_bytes; /* of that request, as it was sent */
	enum stage stage;
	int64_t deadline_ns;
	struct peer peer;
	Certificate *certificate; /* in use by its TLS session, which a reload must not free */
	struct stream *stream;	  /* the request's, once its reply has begun */
	GBytes *reply;		  /* what libmicrohttpd is sending, until the request ends */
	bool over_limit;	  /* it is closed after its reply */
	bool abandoned;		  /* its handler has not answered, and the server is stopping */
};

static void count(uint64_t *counter, int change)
{
	__atomic_fetch_add(counter, change, __ATOMIC_RELAXED);
}

static void enter(struct connection *connection, enum stage stage, int64_t allowed_ns)
{
	connection->stage = stage;
	connection->deadline_ns = tally_monotonic_ns() + allowed_ns;
}

static int64_t transfer_ns(size_t bytes)
{
	return (int64_t)bytes * (int64_t)(NS_PER_S / MIN_BYTES_PER_S);
}

static struct connection *connection_of(struct MHD_Connection *handle)
{
	return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static int socket_of(const struct connection *connection)
{
	return MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_CONNECTION_FD)
		->connect_fd;
}

static void set_standing(struct connection *connection, GQueue *standing)
{
	if (connection->standing)
		g_queue_unlink(connection->standing, &connection->standing_link);
	connection->standing = standing;
	if (standing)
		g_queue_push_tail_link(standing, &connection->standing_link);
}

/* libmicrohttpd then sees the socket's end, and frees the connection. */
static void hang_up(struct connection *connection)
{
	shutdown(socket_of(connection), SHUT_RDWR);
	connection->deadline_ns = INT64_MAX;
	set_standing(connection, NULL);
}

static bool is_crowded(const TallyServer *server, unsigned spare)
{
	return server->anonymous.length + server->identified.length >
	       server->options.max_connections + spare;
}

static void make_room(TallyServer *server, unsigned spare)
{
	if (is_crowded(server, spare) && server->anonymous.length) {
		hang_up(g_queue_peek_head(&server->anonymous));
		count(&server->displaced, 1);
	}
}

void connection_changed(void *data, struct MHD_Connection *handle, void **context,
			enum MHD_ConnectionNotificationCode code)
{
	TallyServer *server = data;
	struct connection *connection = *context;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		g_queue_unlink(&server->connections, &connection->link);
		set_standing(connection, NULL);
		count(&server->n_connections, -1);
		g_clear_pointer(&connection->certificate, certificate_unref);
		g_clear_pointer(&connection->reply, g_bytes_unref);
		g_free(connection);
		return;
	}
	*context = connection = g_new0(struct connection, 1);
	connection->link.data = connection->standing_link.data = connection;
	connection->server = server;
	connection->handle = handle;
	connection->peer.fd = socket_of(connection);
	if (server->tls)
		connection->certificate = tls_attach(
			server->tls,
			MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)
				->tls_session);
	/* The other half is for those that are being closed, so that accepting never stops. */
	make_room(server, SPARE_CONNECTIONS / 2);
	set_standing(connection, &server->anonymous);
	enter(connection, HEADERS, HEADER_NS);
	g_queue_push_tail_link(&server->connections, &connection->link);
	count(&server->n_connections, 1);
}

void *connection_began_request(void *server, const char *uri, struct MHD_Connection *handle)
{
	struct connection *connection = connection_of(handle);

	if (connection->stage == IDLE)
		enter(connection, HEADERS, HEADER_NS);
	/*
	 * libmicrohttpd copies and indexes the first Cookie header, which would double the memory
	 * that each connection needs. Tally reads no cookie, so an empty one goes first.
	 */
	MHD_set_connection_value(handle, MHD_HEADER_KIND, MHD_HTTP_HEADER_COOKIE, "");
	connection->url_bytes = strlen(uri);
	/* The path comes decoded and cut at its first NUL, so this is the only place to see one. */
	return strstr(uri, "%00") ? connection : NULL;
}

static void release_body(TallyServer *server, TallyRequest *request)
{
	server->buffered_bytes -= request->reserved_bytes;
	request->reserved_bytes = 0;
	g_clear_pointer(&request->incoming, g_byte_array_unref);
}

void connection_ended_request(void *data, struct MHD_Connection *handle, void **context,
			      enum MHD_RequestTerminationCode code)
{
	struct connection *connection = connection_of(handle);
	TallyRequest *request = g_steal_pointer(&connection->request);

	enter(connection, IDLE, IDLE_NS);
	g_clear_pointer(&connection->reply, g_bytes_unref);
	if (!request)
		return;
	connection->stream = NULL;
	if (request->stream)
		stream_break(request->stream);
	release_body(connection->server, request);
	connection->server->n_requests--;
	request->connection = NULL;
	request_unref(request);
}

static void add_default_header(struct MHD_Response *response, const char *name, const char *value)
{
	if (!MHD_get_response_header(response, name))
		MHD_add_response_header(response, name, value);
}

static ssize_t read_stream(void *context, uint64_t position, char *buffer, size_t room)
{
	struct connection *connection = context;
	enum stream_state state;
	size_t size = stream_take(connection->stream, buffer, room, &state);

	enter(connection, REPLYING, STREAM_STALL_NS);
	if (size)
		return (ssize_t)size;
	if (state != STREAM_OPEN)
		return state == STREAM_WHOLE ? MHD_CONTENT_READER_END_OF_STREAM
					     : MHD_CONTENT_READER_END_WITH_ERROR;
	connection->stage = HANDLING;
	MHD_suspend_connection(connection->handle);
	return 0;
}

static struct MHD_Response *response_of(struct connection *connection, GBytes *body)
{
	connection->stream = connection->request->refusal ? NULL : connection->request->stream;
	if (connection->stream)
		return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES,
							 read_stream, connection, NULL);
	g_clear_pointer(&connection->reply, g_bytes_unref);
	connection->reply = g_bytes_ref(body);
	return MHD_create_response_from_buffer(g_bytes_get_size(body),
					       (void *)g_bytes_get_data(body, NULL),
					       MHD_RESPMEM_PERSISTENT);
}

static enum MHD_Result respond(struct connection *connection, unsigned status,
			       const char *error_type, GBytes *body, const GPtrArray *headers)
{
	struct route *route = connection->request->route;
	struct MHD_Response *response = response_of(connection, body);

	for (size_t i = 0; headers && i + 1 < headers->len; i += 2)
		MHD_add_response_header(response, headers->pdata[i], headers->pdata[i + 1]);
	if (status >= 400)
		add_default_header(response, "Content-Type", error_type);
	if (status == MHD_HTTP_UNAUTHORIZED)
		add_default_header(response, "WWW-Authenticate", "Bearer");
	if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
		add_default_header(response, "Retry-After", RETRY_AFTER_S);
	if (connection->over_limit || g_atomic_int_get(&connection->server->refusing))
		add_default_header(response, "Connection", "close");
	add_default_header(response, TALLY_VERSION_HEADER, TALLY_VERSION);
	add_default_header(response, "Cache-Control", "no-store");
	add_default_header(response, "X-Content-Type-Options", "nosniff");
	add_default_header(response, "Cross-Origin-Resource-Policy", "same-origin");
	add_default_header(response, "Content-Security-Policy",
			   "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'");
	count(route ? &route->replies[MIN(status / 100, 5)] : &connection->server->unrouted, 1);
	enter(connection, REPLYING, TRANSFER_GRACE_NS + transfer_ns(g_bytes_get_size(body)));

	enum MHD_Result result = MHD_queue_response(connection->handle, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct connection *connection)
{
	const TallyRequest *request = connection->request;
	struct tally_error_reply reply = request_error_reply(request, request->refusal);
	g_autoptr(GBytes) body = reply.body;

	/* An abandoned request's headers are still its handler's to write. */
	return respond(connection, request->refusal_status ?: reply.status, reply.content_type,
		       body, connection->abandoned ? NULL : request->reply_headers);
}

static bool stopping(GError **error)
{
	return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
			  "the server is stopping\n  try again shortly");
}

static bool check_size(const TallyRequest *request, uint64_t bytes, GError **error)
{
	const struct tally_route *spec = request->route->spec;

	if (bytes <= spec->max_body_bytes)
		return true;
	if (!spec->max_body_bytes)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE, "%s %s takes no body", spec->method,
				  spec->path);
	return tally_fail(
		error, TALLY_ERROR_TOO_LARGE,
		"the body is larger than the %zu bytes that %s takes\n  send less at a time",
		spec->max_body_bytes, spec->path);
}

static enum MHD_Result take_value(void *request, enum MHD_ValueKind kind, const char *name,
				  const char *value)
{
	if (kind == MHD_HEADER_KIND)
		request_add_header(request, name, value ? value : "");
	else
		request_add_parameter(request, name, value);
	return MHD_YES;
}

static enum MHD_Result add_header_size(void *total, enum MHD_ValueKind kind, const char *name,
				       const char *value)
{
	*(size_t *)total += strlen(name) + strlen(": \r\n") + strlen(value ?: "");
	return MHD_YES;
}

/* libmicrohttpd 0.9.72 gives a wrong figure for this. */
static bool check_header_size(const struct connection *connection, GError **error)
{
	size_t bytes = connection->url_bytes;

	MHD_get_connection_values(connection->handle, MHD_HEADER_KIND, add_header_size, &bytes);
	if (bytes <= MAX_HEADER_BYTES)
		return true;
	connection->request->refusal_status = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
	return tally_fail(error, TALLY_ERROR_TOO_LARGE,
			  "the URL and headers are larger than %zu KiB\n"
			  "  Tally uses no cookies, so a proxy may drop them",
			  MAX_HEADER_BYTES / KIB);
}

static bool check_writable(const TallyServer *server, const TallyRequest *request, GError **error)
{
	return !server->options.read_only || request->route->spec->access <= ACCESS_READ ||
	       tally_fail(error, TALLY_ERROR_DENIED, "%s", server->options.read_only);
}

static bool admit(struct connection *connection, bool has_nul, uint64_t length, GError **error)
{
	TallyServer *server = connection->server;
	TallyRequest *request = connection->request;

	if (connection->standing != &server->identified &&
	    server->identified.length >= server->options.max_connections) {
		count(&server->over_limit, 1);
		return tally_fail(
			error, TALLY_ERROR_UNAVAILABLE,
			"the server is at its limit of %u connections\n  try again shortly",
			server->options.max_connections);
	}
	if (has_nul)
		return tally_fail(error, TALLY_ERROR_INVALID, "the URL holds a NUL byte (%%00)");
	if (!check_header_size(connection, error) || !router_find(server->routes, request, error) ||
	    !check_writable(server, request, error) ||
	    !auth_check(&server->auth, request, &connection->peer, error))
		return false;
	if (request_is_admin_action(request))
		request->peer = peer_describe(&connection->peer);
	return router_check_parameters(request, error) && check_size(request, length, error);
}

static void update_standing(struct connection *connection)
{
	TallyServer *server = connection->server;

	if (connection->standing != &server->anonymous)
		return;
	if (connection->request->identified) {
		set_standing(connection, &server->identified);
		make_room(server, 0);
	} else {
		connection->over_limit = is_crowded(server, 0);
	}
}

static enum MHD_Result begin(struct connection *connection, const char *method, const char *path,
			     const char *version, bool has_nul)
{
	TallyRequest *request = request_new(method, path, connection->server->outbox);

	connection->request = request;
	connection->server->n_requests++;
	request->connection = connection;
	request->socket_fd = socket_of(connection);
	MHD_get_connection_values(connection->handle, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND,
				  take_value, request);
	request->is_http_1_0 = g_str_equal(version, MHD_HTTP_VERSION_1_0);
	proxy_find_public_address(request, connection->server->url);
	enter(connection, BODY, TRANSFER_GRACE_NS);

	const char *declared = tally_request_header(request, "content-length");
	uint64_t length = declared ? g_ascii_strtoull(declared, NULL, 10) : 0;
	bool admitted = admit(connection, has_nul, length, &request->refusal);

	update_standing(connection);
	if (!admitted && (tally_request_header(request, "expect") || length > MAX_DISCARDED_BYTES))
		return refuse(connection);
	return MHD_YES;
}

static bool reserve(TallyServer *server, TallyRequest *request, size_t size, GError **error)
{
	/* A body that is alone always fits, whatever the two limits are. */
	bool alone = server->buffered_bytes == request->reserved_bytes;
	size_t room = server->options.max_buffered_bytes;

	if (request->received_bytes > SMALL_BODY_BYTES)
		room -= room / 4;
	if (!alone && server->buffered_bytes + size > room)
		return tally_fail(error, TALLY_ERROR_OVERLOADED,
				  "too much is being uploaded at once\n  try again shortly");
	server->buffered_bytes += size;
	request->reserved_bytes += size;
	return true;
}

static enum MHD_Result receive(struct connection *connection, const char *data, size_t size)
{
	TallyRequest *request = connection->request;

	request->received_bytes += size;
	/* A fast start earns no right to a long stall. */
	connection->deadline_ns = MIN(connection->deadline_ns + transfer_ns(size),
				      tally_monotonic_ns() + 3 * TRANSFER_GRACE_NS);
	if (!request->refusal && check_size(request, request->received_bytes, &request->refusal) &&
	    reserve(connection->server, request, size, &request->refusal)) {
		g_byte_array_append(request->incoming, (const uint8_t *)data, size);
		return MHD_YES;
	}
	release_body(connection->server, request);

	size_t allowed = request->route ? request->route->spec->max_body_bytes : 0;

	return request->received_bytes > allowed + MAX_DISCARDED_BYTES ? MHD_NO : MHD_YES;
}

static bool dispatch(struct connection *connection, GError **error)
{
	TallyServer *server = connection->server;
	TallyRequest *request = connection->request;
	enum tally_pool pool = request->route->spec->pool;
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&server->pools_lock);

	if (g_atomic_int_get(&server->refusing))
		return stopping(error);
	if (g_thread_pool_unprocessed(server->pools[pool]) >= max_queued[pool])
		return tally_fail(error, TALLY_ERROR_OVERLOADED,
				  "%zu requests of this kind are waiting\n  try again shortly",
				  max_queued[pool]);
	request->body = g_byte_array_free_to_bytes(g_steal_pointer(&request->incoming));
	connection->stage = HANDLING;
	MHD_suspend_connection(connection->handle);
	g_thread_pool_push(server->pools[pool], request_ref(request), NULL);
	return true;
}

enum MHD_Result connection_access(void *server, struct MHD_Connection *handle, const char *path,
				  const char *method, const char *version, const char *data,
				  size_t *size, void **context)
{
	struct connection *connection = connection_of(handle);
	TallyRequest *request = connection->request;
	size_t received = *size;

	*size = 0;
	if (!request)
		return begin(connection, method, path, version, *context != NULL);
	if (received)
		return receive(connection, data, received);
	if (connection->stage == BODY && !request->refusal &&
	    dispatch(connection, &request->refusal))
		return MHD_YES;
	if (request->refusal)
		return refuse(connection);
	return respond(connection, request->status, "application/json", request->reply_body,
		       request->reply_headers);
}

static void resume(struct connection *connection)
{
	enter(connection, REPLYING, TRANSFER_GRACE_NS);
	MHD_resume_connection(connection->handle);
}

void connection_deliver(TallyRequest *request)
{
	if (request->connection && request->connection->stage == HANDLING)
		resume(request->connection);
}

static void drop_slow(struct connection *connection)
{
	static const char reply[] =
		"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n" TALLY_VERSION_HEADER
		": " TALLY_VERSION "\r\n"
		"Content-Type: application/json\r\n\r\n"
		"{\"error\":{\"code\":\"timeout\",\"message\":\"the request came too slowly\\n  "
		"send its headers within 10 s, and its body at 8 KiB a second or more\"}}\n";
	int fd = socket_of(connection);

	count(&connection->server->slow_clients, connection->stage != IDLE);
	if ((connection->stage == HEADERS || connection->stage == BODY) && !connection->server->tls)
		send(fd, reply, sizeof(reply) - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	hang_up(connection);
}

void connection_sweep(TallyServer *server)
{
	int64_t now_ns = tally_monotonic_ns();

	for (GList *link = server->connections.head; link; link = link->next) {
		struct connection *connection = link->data;

		if (connection->stream && g_atomic_int_get(&server->refusing))
			stream_break(connection->stream);
		if (connection->stage != HANDLING && now_ns > connection->deadline_ns) {
			drop_slow(connection);
		} else if (connection->stage == HANDLING && g_atomic_int_get(&server->closing)) {
			connection->abandoned = true;
			stopping(&connection->request->refusal);
			resume(connection);
		}
	}
}
